// The schema, the best connected vertices, and search.

import { address } from "./address.js";
import { counted, dot, element, heading, joined, link, note, number, page, quiet, rows, section, stack, table, text, vertexRow } from "./parts.js";
import { Picture, label } from "./picture.js";

const MOST_LABELLED = 30; // lines

export function overview(graph) {
  const totals = `${counted(graph.vertices, "vertex", "vertices")} and ${counted(graph.edges, "edge")}`;
  const top = section(null, heading(text(graph.name)), note(`${totals}, as of ${graph.as_of} UTC.`));
  if (!graph.vertex_types.length) return { content: page(top, section("Schema", note("The graph is empty."))) };

  const physics = { barnesHut: { springLength: 190, gravitationalConstant: -12000, centralGravity: 0.5 } };
  const picture = new Picture("The schema. The tables on this page list the same.", { physics }, (node) => {
    location.hash = address("search", { type: graph.vertex_types[node.id].name });
  });
  const drawing = element(
    "section",
    { className: "picture" },
    element("div", { className: "tools" }, element("h2", {}, "Schema"), picture.buttons()),
    picture.canvas,
    note("Choose a type to see some of its vertices."),
  );
  const hubs = graph.hubs.map((hub) => vertexRow(graph, hub, counted(hub.degree, "edge")));
  const results = Object.entries(graph.results).map(([name, snapshot]) => [
    text(name),
    snapshot !== graph.snapshot && quiet(` (of snapshot ${snapshot})`),
  ]);
  const details = stack(
    section("Vertex types", table(["Type", "Count", "Properties"], graph.vertex_types.map(vertexType))),
    graph.edge_types.length > 0 && section("Edge types", table(["Type", "Count", "Joins"], graph.edge_types.map(edgeType))),
    hubs.length > 0 && section("Best connected", rows(hubs)),
    results.length > 0 && section("Results", element("p", {}, joined(results, ", "))),
  );
  return {
    content: element("div", { className: "split" }, top, drawing, details),
    picture,
    draw: () => picture.show(...schema(graph)),
  };
}

const columns = (type) => joined(type.properties.map(([name, kind]) => [text(name), quiet(` ${kind}`)]), ", ");

function vertexType(type) {
  return [link(address("search", { type: type.name }), dot(type.colour), text(type.name)), type.count, columns(type)];
}

function edgeType(type) {
  const ends = type.endpoints.map(([from, to]) => [text(from), type.directed ? " → " : " — ", text(to)]);
  return [text(type.name), type.count, [joined(ends, ", "), element("div", {}, columns(type))]];
}

// One line for each pair of types and direction, with the names of all its edge types.
function schema(graph) {
  const ids = new Map(graph.vertex_types.map((type, id) => [type.name, id]));
  const nodes = graph.vertex_types.map((type, id) => ({
    id,
    name: label(type.name),
    isBold: true,
    title: element("span", {}, text(type.name), `: ${number(type.count)}`),
    color: type.colour,
    size: 10 + 3 * Math.log10(1 + type.count),
  }));
  const lines = new Map();
  for (const type of graph.edge_types) {
    for (const [from, to] of type.endpoints.map((pair) => pair.map((name) => ids.get(name)))) {
      const id = `${from} ${to} ${type.directed}`;
      if (!lines.has(id)) lines.set(id, { id, from, to, arrows: { to: { enabled: type.directed, scaleFactor: 0.8 } }, names: [] });
      lines.get(id).names.push(type.name);
    }
  }
  const edges = [...lines.values()].map(({ names, ...line }) => ({
    ...line,
    width: 1.5,
    smooth: { enabled: true, type: "curvedCW", roundness: line.arrows.to.enabled ? 0.15 : 0.4 },
    title: element("span", {}, joined(names.map(text), ", ")),
    label: lines.size > MOST_LABELLED ? undefined : [...names.slice(0, 4).map(label), ...(names[4] ? ["…"] : [])].join("\n"),
  }));
  return [nodes, edges];
}

export async function search(graph, parameters) {
  const [q, type] = [parameters.get("q") ?? "", parameters.get("type")];
  const found = await graph.ask("search", { q, type });
  const lines = found.map((vertex) =>
    vertexRow(graph, vertex, [text(vertex.type), vertex.key !== vertex.caption && [" ", text(vertex.key)], ` · ${counted(vertex.degree, "edge")}`]),
  );
  const choice = element(
    "select",
    { id: "type", onchange: () => (location.hash = address("search", { q, type: choice.value || null })) },
    new Option("All", ""),
    graph.vertex_types.map(({ name }) => new Option(name, name, false, name === type)),
  );
  const title = q ? ["Matches for “", text(q), "”"] : ["Some vertices", type && [" of ", text(type)]];
  const summary = lines.length ? (lines.length < graph.matches ? "" : `The first ${lines.length}. Type more to narrow them down.`) : "No key or name matches.";
  const top = element("div", { className: "tools" }, heading(title), element("label", {}, "Type", choice));
  return { content: page(section(null, top, note(summary)), lines.length > 0 && section(null, rows(lines))), title: q || type };
}
