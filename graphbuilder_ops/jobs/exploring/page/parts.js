// Pieces of a page. Data only ever becomes a text node or a property's value, never markup.

import { address } from "./address.js";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

// Spells out what cannot be seen, and what would turn the line round.
export function printable(value) {
  const hidden = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
  return String(value).replace(hidden, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// Isolated, so that right-to-left text leaves its surroundings in order.
export const text = (value) => element("bdi", {}, printable(value));
export const quiet = (...children) => element("span", { className: "quiet" }, children);
export const note = (...children) => element("p", { className: "quiet" }, children);
export const link = (href, ...children) => element("a", { href }, children);
export const heading = (...children) => element("h1", { tabIndex: -1 }, children);
export const stack = (...children) => element("div", { className: "stack" }, children);
export const page = (...children) => element("div", { className: "stack narrow" }, children);
export const section = (title, ...children) => element("section", {}, title && element("h2", {}, title), children);
export const joined = (items, between) => items.map((item, at) => [at > 0 && between, item]);

export function number(value) {
  const digits = Number.isInteger(value) || Math.abs(value) >= 1000 ? {} : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export function dot(colour) {
  const made = element("span", { className: "dot" });
  made.style.background = colour;
  return made;
}

// A number alone says nothing.
export const nameOf = (vertex) => (/^\d+$/.test(vertex.caption) ? `${vertex.type} ${vertex.caption}` : vertex.caption);

export function vertexRow(graph, vertex, aside, { href, detail } = {}) {
  href ??= address("vertex", { type: vertex.type, key: vertex.key });
  const name = Object.assign(link(href, text(nameOf(vertex))), { title: printable(`${vertex.type} ${vertex.key}`) });
  return element(
    "li",
    {},
    element("span", {}, dot(graph.colourOf(vertex.type)), name),
    quiet(aside),
    detail?.length > 0 && element("span", { className: "quiet detail" }, detail),
  );
}

export const rows = (items, className = "") => element("ul", { className: `rows ${className}` }, items);

export function table(header, lines) {
  const isNumber = (at) => lines.some((line) => typeof line[at] === "number");
  const cell = (tag) => (value, at) =>
    element(tag, { className: isNumber(at) ? "number" : "" }, typeof value === "number" ? number(value) : value);
  const body = lines.map((line) => element("tr", {}, line.map(cell("td"))));
  return element("div", { className: "scroll" }, element("table", {}, element("tr", {}, header.map(cell("th"))), body));
}

export function pairs(values) {
  const entries = values.map(([name, value]) => [element("dt", {}, text(name)), element("dd", {}, text(value))]);
  return values.length > 0 && element("dl", {}, entries);
}
