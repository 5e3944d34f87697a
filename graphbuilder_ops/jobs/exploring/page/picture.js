// A drawing by vis-network. Labels are drawn on its canvas, where they are only ever text.

import { element, printable } from "./parts.js";

const LONGEST_LABEL = 28;
const LABEL_SIZE = 12.5; // on the screen, whatever the zoom
const MARGIN = { x: 130, y: 60 }; // for the labels at the rim
const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

export function label(value) {
  const letters = [...printable(value).replace(/\s+/g, " ")];
  return letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : letters.join("");
}

export class Picture {
  nodes = new vis.DataSet();
  edges = new vis.DataSet();

  constructor(description, options, onPick) {
    this.canvas = element("div", { className: "canvas", role: "img", ariaLabel: description });
    this.network = this.canvas.network = new vis.Network(this.canvas, this, {
      layout: { randomSeed: 1, improvedLayout: false },
      interaction: { hover: true, tooltipDelay: 150, keyboard: { enabled: true, bindToWindow: false, autoFocus: false } },
      nodes: { shape: "dot", borderWidth: 0, borderWidthSelected: 0, chosen: false },
      edges: { smooth: false, arrows: { to: { scaleFactor: 0.45 } }, hoverWidth: 1, selectionWidth: 0 },
      physics: { enabled: false, stabilization: { fit: false } },
    });
    this.network.setOptions(options);
    this.network.on("click", ({ nodes }) => nodes.length && onPick(this.nodes.get(nodes[0])));
    this.network.on("hoverNode", () => (this.canvas.style.cursor = "pointer"));
    this.network.on("blurNode", () => (this.canvas.style.cursor = ""));
    this.network.on("afterDrawing", (context) => this.#drawLabels(context));
    this.paint = () => this.network.setOptions(this.#theme());
    this.paint();
    addEventListener("theme", this.paint);
  }

  #theme() {
    const font = { face: "system-ui, sans-serif", color: style("--ink"), strokeColor: style("--card"), strokeWidth: 4 };
    const lines = { color: style("--edge"), hover: style("--link"), highlight: style("--edge"), inherit: false };
    this.font = font;
    return { edges: { color: lines, font: { ...font, size: 12, color: style("--quiet") } } };
  }

  // Each node's `name`, the largest nodes' first. One that finds no room appears on zooming in.
  #drawLabels(context) {
    const [scale, places, taken] = [this.network.getScale(), this.network.getPositions(), []];
    const height = (1.25 * LABEL_SIZE) / scale;
    Object.assign(context, { textAlign: "center", textBaseline: "middle", lineJoin: "round", lineWidth: 4 / scale });
    Object.assign(context, { fillStyle: this.font.color, strokeStyle: this.font.strokeColor });
    for (const node of this.nodes.get().sort((one, other) => other.size - one.size)) {
      if (!places[node.id]) continue;
      context.font = `${node.isBold ? 600 : 400} ${LABEL_SIZE / scale}px ${this.font.face}`;
      const [{ x }, width] = [places[node.id], context.measureText(node.name).width + 6 / scale];
      const isFree = (y) => taken.every((box) => 2 * Math.abs(box.x - x) > box.width + width || Math.abs(box.y - y) > height);
      const y = [1, -1].map((side) => places[node.id].y + side * (node.size + 0.65 * height)).find(isFree);
      if (y === undefined) continue;
      taken.push({ x, y, width });
      context.strokeText(node.name, x, y);
      context.fillText(node.name, x, y);
    }
  }

  // What is drawn already keeps about its place, and a new node starts beside the one that it is `near`.
  async show(nodes, edges) {
    const places = this.network.getPositions();
    const isNew = nodes.some((node) => !places[node.id]);
    nodes.forEach((node, at) => {
      const from = places[node.near] ?? { x: 0, y: 0 };
      const reach = node.near === undefined && at === 0 ? 0 : 60 + 12 * Math.sqrt(at);
      places[node.id] ??= { x: from.x + reach * Math.cos(2.4 * at), y: from.y + reach * Math.sin(2.4 * at) };
    });
    for (const [set, items] of [[this.edges, edges], [this.nodes, nodes]]) {
      const kept = new Set(items.map((item) => item.id));
      set.remove(set.getIds().filter((id) => !kept.has(id)));
    }
    this.nodes.update(nodes.map((node) => ({ ...node, ...places[node.id] })));
    this.edges.update(edges);
    if (isNew) await this.#settle();
    this.network.setSize("100%", "100%");
    this.fit();
  }

  async #settle() {
    this.network.setOptions({ physics: { enabled: true } });
    await new Promise((resolve) => {
      this.network.once("stabilizationIterationsDone", resolve);
      this.network.stabilize(400);
    });
    this.network.setOptions({ physics: { enabled: false } });
  }

  fit() {
    this.network.redraw();
    const places = Object.values(this.network.getPositions());
    const [position, scales] = [{}, [1.3]];
    for (const [axis, room] of [["x", this.canvas.clientWidth], ["y", this.canvas.clientHeight]]) {
      const [low, high] = [Math.min, Math.max].map((pick) => pick(...places.map((place) => place[axis])));
      position[axis] = (low + high) / 2;
      scales.push(Math.max(room - MARGIN[axis], 0.8 * room) / (high - low));
    }
    if (places.length && this.canvas.clientWidth) this.network.moveTo({ position, scale: Math.min(...scales) });
  }

  buttons() {
    const zoom = (factor) => () => this.network.moveTo({ scale: this.network.getScale() * factor });
    return [
      element("button", { ariaLabel: "Zoom in", onclick: zoom(1.3) }, "+"),
      element("button", { ariaLabel: "Zoom out", onclick: zoom(1 / 1.3) }, "−"),
      element("button", { onclick: () => this.fit() }, "Fit"),
    ];
  }

  destroy() {
    removeEventListener("theme", this.paint);
    this.network.destroy();
  }
}
