// The snapshots, and what changed in one.

import { address } from "./address.js";
import { element, heading, joined, link, note, page, quiet, rows, section, table, text, vertexRow } from "./parts.js";

export async function history(graph) {
  const snapshots = await graph.ask("history");
  const lines = snapshots.map((snapshot, at) => {
    const isKept = !snapshot.is_collected && snapshot.edges !== null;
    const remarks = [
      snapshot.is_latest && "latest",
      !isKept && (snapshot.is_collected ? "removed by gc" : "missing or damaged"),
      snapshot.restores && `rollback to ${snapshot.restores}`,
      snapshot.results.length > 0 && `results: ${snapshot.results.join(", ")}`,
    ];
    const name = `Snapshot ${snapshot.id}`;
    return [
      isKept ? link(address("overview", { snapshot: snapshot.is_latest ? null : snapshot.id }), name) : name,
      snapshot.as_of,
      snapshot.vertices,
      snapshot.edges,
      isKept && at < snapshots.length - 1 && link(address("changes", { snapshot: snapshot.id }), "What changed"),
      quiet(remarks.filter(Boolean).join("; ")),
    ];
  });
  const body = table(["Snapshot", "As of (UTC)", "Vertices", "Edges", "Changes", "Notes"], lines);
  return { content: page(section(null, heading("History"), body)), title: "History" };
}

export async function changes(graph) {
  const found = await graph.ask("changes");
  const title = `What changed in snapshot ${graph.snapshot}`;
  if (found.since === null) return { content: page(section(null, heading(title), note("It is the first snapshot."))), title };

  const header = ["Type", "Before", "After", ...(found.is_compared ? ["Added", "Removed", "Changed", "Changed in"] : [])];
  const line = (type) =>
    [
      [text(type.type), quiet(` ${type.kind}`)],
      type.before,
      type.after,
      ...[type.added, type.removed, type.changed].map((count) => count ?? 0),
      joined(Object.keys(type.columns ?? {}).map(text), ", "),
    ].slice(0, header.length);
  const command = element("code", {}, `graphbuilder diff GRAPH@${found.since} GRAPH@${graph.snapshot}`);
  const examples = Object.entries(found.examples).map(([fate, vertices]) => {
    const snapshot = fate === "removed" ? found.since : graph.snapshot;
    const href = ({ type, key }) => address("vertex", { snapshot, type, key });
    const lines = vertices.map((vertex) => vertexRow(graph, vertex, text(vertex.type), { href: href(vertex) }));
    return lines.length > 0 && section(`Some ${fate} vertices`, rows(lines));
  });
  const content = page(
    section(null, heading(title), note(`Since snapshot ${found.since}.`), table(header, found.types.map(line))),
    found.schema.length > 0 && section("Schema", found.schema.map((change) => element("p", {}, text(change)))),
    examples,
    note(found.is_compared ? "To get every row, add --out to " : "These snapshots are too big to compare here. Run ", command),
  );
  return { content, title };
}
