// The colours of the picture's vertices, and their legend.

import { dot, element, number, text } from "./parts.js";

const NO_VALUE = "#8b95a3";
const IDS_AT_ONCE = 400;
const ramp = (share) => `hsl(${215 + 175 * share} ${60 + 30 * share}% ${62 - 10 * share}%)`;
const entry = (colour, name) => element("li", {}, dot(colour), text(name));

export const colouringName = ({ result, column }) => (result === column ? result : `${result}: ${column}`);

// Gives each vertex's colour and value by id, and the legend's entries. Without a `colouring`, it goes by type.
export async function colours(graph, vertices, colouring) {
  if (!colouring) {
    const types = [...new Set(vertices.map((vertex) => vertex.type))].sort();
    return { of: (vertex) => graph.colourOf(vertex.type), values: {}, legend: types.map((type) => entry(graph.colourOf(type), type)) };
  }
  const { result, column } = colouring;
  const values = {};
  for (let start = 0; start < vertices.length; start += IDS_AT_ONCE) {
    const ids = vertices.slice(start, start + IDS_AT_ONCE).map((vertex) => vertex.id);
    Object.assign(values, await graph.ask("colours", { result, column, ids: ids.join() }));
  }
  const isKnown = (value) => (colouring.is_scale ? typeof value === "number" : value !== null);
  const distinct = [...new Set(Object.values(values).filter(isKnown))];
  let colour, legend;
  if (colouring.is_scale) {
    // By order and not by size, since a few hubs would leave all others one colour.
    distinct.sort((one, other) => one - other);
    colour = (value) => ramp(distinct.indexOf(value) / Math.max(1, distinct.length - 1));
    const bar = element("span", { className: "ramp" });
    bar.style.background = `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(ramp)})`;
    legend = distinct.length ? [element("li", {}, number(distinct[0]), bar, number(distinct.at(-1)))] : [];
  } else {
    distinct.sort((one, other) => one.localeCompare(other, "en", { numeric: true }));
    colour = (value) => graph.palette[distinct.indexOf(value) % graph.palette.length];
    legend = distinct.map((value) => entry(colour(value), value));
  }
  if (!Object.values(values).every(isKnown)) legend.push(entry(NO_VALUE, "no value"));
  return { of: ({ id }) => (isKnown(values[id]) ? colour(values[id]) : NO_VALUE), values, legend };
}
