// One vertex, beside a picture of it and of the vertices that were opened on the way to it.

import { address } from "./address.js";
import { colouringName, colours } from "./colouring.js";
import { counted, dot, element, heading, joined, link, nameOf, note, number, pairs, quiet, rows, section, stack, text, vertexRow } from "./parts.js";
import { Picture, label } from "./picture.js";

const MOST_OPEN = 25;
const MOST_DRAWN = 36; // of one vertex's first neighbours
const ARROWS = { out: "→", in: "←", both: "—" };
const WAYS = { out: "outgoing", in: "incoming", both: "undirected" };

// Where the user is: the vertex, those opened before it, the colouring, and the page of each list of edges.
class Walk {
  constructor(parameters) {
    this.type = parameters.get("type");
    this.key = parameters.get("key") ?? "";
    this.colour = parameters.get("colour");
    this.vectors = parameters.get("vectors");
    this.open = parameters.getAll("open").slice(-MOST_OPEN);
    this.pages = parameters.getAll("page");
  }

  with(changes) {
    const { type, key, colour, vectors, open, pages } = this;
    return address("vertex", { type, key, colour, vectors, open, page: pages, ...changes });
  }

  to({ type, key }) {
    const names = new Set([...this.open, JSON.stringify([this.type, this.key])]);
    names.delete(JSON.stringify([type, key]));
    return this.with({ type, key, open: [...names].slice(-MOST_OPEN), page: null });
  }

  page(group) {
    const own = this.pages.find((page) => page.replace(/^\d+/, "") === suffix(group));
    return own ? Math.max(0, parseInt(own) - 1) : 0;
  }

  toPage(group, page) {
    const others = this.pages.filter((page) => page.replace(/^\d+/, "") !== suffix(group));
    return this.with({ page: page ? [...others, `${page + 1}${suffix(group)}`] : others });
  }
}

const suffix = (group) => ` ${group.direction} ${group.edge}`;

export async function vertex(graph, parameters, shown) {
  const walk = new Walk(parameters);
  const found = await graph.ask("vertex", { type: walk.type, key: walk.key });
  Object.assign(walk, { type: found.type, key: found.key });
  const earlier = await Promise.allSettled(
    walk.open.map(async (name) => {
      const [type, key] = JSON.parse(name);
      return graph.ask("vertex", { type, key });
    }),
  );
  const groups = await Promise.all(
    found.edges.map((group) => {
      const [page, { edge, direction }] = [walk.page(group), group];
      return page ? graph.ask("edges", { type: found.type, key: found.key, edge, direction, page }) : group;
    }),
  );

  const physics = { barnesHut: { springLength: 130, springConstant: 0.02, gravitationalConstant: -5000, centralGravity: 0.5 } };
  const description = "The opened vertices and their neighbours. The lists on this page lead to the same.";
  const picture =
    (shown?.grows && shown.snapshot === graph.snapshot && shown.picture) ||
    new Picture(description, { physics }, (node) => (location.hash = picture.walk.to(node.vertex)));
  picture.walk = walk;
  const [status, legend, alike] = [note(), element("ul", { className: "legend", ariaLabel: "Legend" }), section(null)];
  status.role = "status";
  const drawing = element("section", { className: "picture" }, tools(graph, walk, picture), legend, status);
  const lists = groups.map((group) => edgeList(graph, walk, group));
  const details = stack(graph.vectors.length > 0 && alike, lists, !lists.length && section(null, note("It has no edges.")));

  async function draw() {
    legend.before(picture.canvas);
    const opened = [...earlier.flatMap((answer) => answer.value ?? []), found];
    const between = opened.length > 1 ? await graph.ask("between", { ids: opened.map(({ id }) => id).join() }) : [];
    const { vertices, edges } = gathered(opened, groups.filter((group) => walk.page(group)), between);
    const colouring = graph.colourings.find((choice) => colouringName(choice) === walk.colour);
    const painted = await colours(graph, vertices, colouring);
    const nodes = vertices.map((own) => ({
      id: own.id,
      near: own.near,
      vertex: own,
      name: label(nameOf(own)),
      isBold: Boolean(own.isOpen),
      title: element("span", {}, text(own.caption), element("br"), quiet(text(own.type), " ", text(own.key), valueOf(painted, own))),
      color: painted.of(own),
      size: own.id === found.id ? 18 : own.isOpen ? 14 : 8,
    }));
    legend.append(...painted.legend);
    status.append(`${counted(nodes.length, "vertex", "vertices")} and ${counted(edges.length, "link")}. Choose a vertex to add its neighbours.`);
    await Promise.all([picture.show(nodes, edges), graph.vectors.length > 0 && fillSimilar(graph, walk, alike)]);
  }

  const content = element("div", { className: "split" }, about(graph, found), drawing, details);
  return { content, picture, draw, grows: true, snapshot: graph.snapshot, title: nameOf(found), subject: `vertex ${found.uid}` };
}

const valueOf = (painted, { id }) => (painted.values[id] ?? null) !== null && [" · ", text(painted.values[id])];

function about(graph, found) {
  const results = Object.entries(found.results).flatMap(([result, values]) => {
    const from = graph.results[result] === graph.snapshot ? "" : ` (snapshot ${graph.results[result]})`;
    return values.map(([column, value]) => [colouringName({ result, column }) + from, value]);
  });
  const degree = ` · ${counted(found.in_degree + found.out_degree, "edge")}`;
  return section(
    null,
    heading(text(nameOf(found))),
    note(dot(graph.colourOf(found.type)), text(found.type), " · key ", text(found.key), degree),
    pairs([...found.properties, ...results]),
  );
}

function tools(graph, walk, picture) {
  const choice = element(
    "select",
    { id: "colour", onchange: () => (location.hash = walk.with({ colour: choice.value || null })) },
    new Option("type", ""),
    graph.colourings.map(colouringName).map((name) => new Option(name, name, false, name === walk.colour)),
  );
  const clear = walk.open.length > 0 && link(walk.with({ open: null }), "Only this vertex");
  return element("div", { className: "tools" }, element("label", {}, "Colour by", choice), clear, element("span", { className: "tools" }, picture.buttons()));
}

function edgeList(graph, walk, group) {
  const isWeighted = graph.edge_types.find((type) => type.name === group.edge).weighted;
  const lines = group.neighbours.map((other) => {
    const detail = joined(other.properties.map(([name, value]) => [text(name === "key" ? "edge key" : name), " ", text(value)]), " · ");
    const aside = isWeighted || other.weight !== 1 ? `weight ${number(other.weight)}` : text(other.type);
    return vertexRow(graph, other, aside, { href: walk.to(other), detail });
  });
  const page = walk.page(group);
  const [first, last] = [page * graph.page + 1, page * graph.page + lines.length];
  const step = (name, to) => Object.assign(link(walk.toPage(group, to), name), { id: `${name}${suffix(group)}` });
  const pager = element(
    "nav",
    { className: "pager", ariaLabel: `Pages of ${WAYS[group.direction]} ${group.edge}` },
    quiet(lines.length ? `${number(first)} to ${number(last)} of ${number(group.count)}` : "No more", group.by_weight && ", the heaviest first"),
    page > 0 && step("Previous", Math.min(page - 1, Math.floor((group.count - 1) / graph.page))),
    last < group.count && step("Next", page + 1),
  );
  const title = [`${ARROWS[group.direction]} `, text(group.edge), element("small", {}, ` ${number(group.count)} ${WAYS[group.direction]}`)];
  return section(title, rows(lines, "short"), (page > 0 || group.count > graph.page) && pager);
}

async function fillSimilar(graph, walk, place) {
  const vectors = graph.vectors.find((choice) => colouringName(choice) === walk.vectors) ?? graph.vectors[0];
  const choice = element(
    "select",
    { id: "vectors", onchange: () => (location.hash = walk.with({ vectors: choice.value })) },
    graph.vectors.map((own) => new Option(colouringName(own), colouringName(own), false, own === vectors)),
  );
  const by = graph.vectors.length > 1 ? element("label", { className: "quiet" }, "by", choice) : quiet(`by ${vectors.result}`);
  const top = element("div", { className: "tools" }, element("h2", {}, "Similar"), by);
  const fill = async () => {
    place.replaceChildren(top, note("Searching…"));
    const body = await graph.ask("similar", { type: walk.type, key: walk.key, ...vectors }).then(
      (found) => {
        const lines = found.map((other) => vertexRow(graph, other, `similarity ${other.cosine.toFixed(2)}`, { href: walk.to(other) }));
        return lines.length ? rows(lines) : note("No other vertex of its type has a vector.");
      },
      (error) => note(error.message),
    );
    place.lastChild.replaceWith(body);
  };
  // The search reads every vector, which on a big graph takes too long to do unasked.
  if (graph.is_quick_to_compare) await fill();
  else place.replaceChildren(top, element("button", { onclick: fill }, "Find similar vertices"));
}

// Each opened vertex with a few neighbours of each kind, the later pages that are shown, and the edges among the opened.
function gathered(opened, laterPages, between) {
  const vertices = new Map();
  const edges = new Map();
  function add(centre, group, other) {
    if (!vertices.has(other.id)) vertices.set(other.id, { ...other, near: centre.id });
    const isBackward = group.direction === "both" ? other.id < centre.id : group.direction === "in";
    const [from, to] = isBackward ? [other.id, centre.id] : [centre.id, other.id];
    const id = `${from} ${to} ${group.edge}`;
    edges.set(id, { id, from, to, arrows: { to: { enabled: group.direction !== "both" } }, title: text(group.edge) });
  }
  for (const centre of opened) {
    vertices.set(centre.id, { ...vertices.get(centre.id), ...centre, isOpen: true });
    const turns = centre.edges.flatMap((group) => group.neighbours.map((other, turn) => ({ group, other, turn })));
    turns.sort((one, other) => one.turn - other.turn);
    turns.slice(0, MOST_DRAWN).forEach(({ group, other }) => add(centre, group, other));
  }
  for (const group of laterPages) group.neighbours.forEach((other) => add(opened.at(-1), group, other));
  for (const { from, to, ...group } of between) add(vertices.get(from), group, vertices.get(to));
  return { vertices: [...vertices.values()], edges: [...edges.values()] };
}
