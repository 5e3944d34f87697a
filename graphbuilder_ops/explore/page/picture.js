// A drawing by vis-network. It draws labels on a canvas, where they are only ever text.

import { element, printable } from "./parts.js";

const LONGEST_LABEL = 28;
const LEAST_SCALE = 0.7; // below it labels are too small, so the picture shows a part and can be dragged
const dark = matchMedia("(prefers-color-scheme: dark)");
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
      physics: { enabled: false, solver: "forceAtlas2Based", stabilization: { fit: false } },
    });
    this.network.setOptions(options);
    this.network.on("click", ({ nodes }) => nodes.length && onPick(this.nodes.get(nodes[0])));
    this.network.on("hoverNode", () => (this.canvas.style.cursor = "pointer"));
    this.network.on("blurNode", () => (this.canvas.style.cursor = ""));
    this.paint = () => this.network.setOptions(this.#theme());
    this.paint();
    dark.addEventListener("change", this.paint);
  }

  #theme() {
    const font = { face: "system-ui, sans-serif", color: style("--ink"), strokeColor: style("--card"), strokeWidth: 4 };
    const lines = { color: style("--edge"), hover: style("--link"), highlight: style("--edge"), inherit: false };
    return { nodes: { font: { ...font, size: 14 } }, edges: { color: lines, font: { ...font, size: 12, color: style("--quiet") } } };
  }

  // What is drawn already keeps about its place, and a new node starts beside the one that it is `near`.
  async show(nodes, edges, centre) {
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
    if (centre !== undefined && this.network.getScale() < LEAST_SCALE) this.network.focus(centre, { scale: LEAST_SCALE });
  }

  async #settle() {
    this.network.setOptions({ physics: { enabled: true } });
    await new Promise((resolve) => {
      this.network.once("stabilizationIterationsDone", resolve);
      this.network.stabilize(250);
    });
    this.network.setOptions({ physics: { enabled: false } });
  }

  fit() {
    this.network.redraw();
    this.network.fit({ maxZoomLevel: 1.15 });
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
    dark.removeEventListener("change", this.paint);
    this.network.destroy();
  }
}
