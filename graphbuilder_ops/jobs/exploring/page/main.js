// Shows the view that the address names.

import { address, ask, here } from "./address.js";
import { changes, history } from "./history.js";
import { overview, search } from "./overview.js";
import { element, heading, link, page, printable, section } from "./parts.js";
import { vertex } from "./vertex.js";

const VIEWS = new Map(Object.entries({ overview, search, vertex, history, changes }));
const main = document.querySelector("main");
const field = document.querySelector("#search input");
const byId = (id) => document.getElementById(id);
let opened, shown;
let turn = Promise.resolve();

// A snapshot's overview, with a way to ask about that same snapshot. Answers are kept while it is shown.
async function open(snapshot, isFresh) {
  if (opened && opened.wanted === snapshot && !isFresh) return opened;
  const graph = await ask("overview", { snapshot });
  const answers = new Map();
  graph.wanted = snapshot;
  graph.colourOf = (name) => graph.vertex_types.find((type) => type.name === name)?.colour ?? "gray";
  graph.ask = async (view, values = {}) => {
    const question = JSON.stringify([view, values]);
    if (!answers.has(question)) answers.set(question, await ask(view, { ...values, snapshot: graph.snapshot }));
    return answers.get(question);
  };
  return (opened = graph);
}

async function build({ view, parameters }) {
  const graph = await open(parameters.get("snapshot"), view === "overview" || view === "history");
  byId("name").textContent = printable(graph.name);
  byId("snapshot").replaceChildren(`snapshot ${graph.snapshot}`);
  if (graph.wanted) byId("snapshot").append(" · ", link(address("overview", { snapshot: null }), "to the latest"));
  byId("name").href = byId("to-overview").href = address("overview");
  byId("to-history").href = address("history");
  for (const name of ["overview", "history"]) byId(`to-${name}`).ariaCurrent = String(view === name);
  if (view === "search" && document.activeElement !== field) field.value = parameters.get("q") ?? "";
  if (!VIEWS.has(view)) throw new Error("There is no such view.");
  const built = await VIEWS.get(view)(graph, parameters, shown);
  document.title = [built.title, graph.name].filter(Boolean).map(printable).join(" · ");
  return built;
}

function problem(error) {
  const message = element("p", { className: "problem", role: "alert" }, printable(error.message));
  return { content: page(section(null, heading("This cannot be shown"), message, link("#/", "To the overview"))) };
}

async function show(hash) {
  if (hash !== location.hash) return;
  const built = await build(here()).catch(problem);
  const [before, focused, scrolled] = [shown, document.activeElement, scrollY];
  main.replaceChildren((shown = built).content);
  if (before?.picture !== built.picture) before?.picture?.destroy();
  // Within one vertex, such as on its next page, the reader keeps their place.
  const stays = built.subject && built.subject === before?.subject;
  const drawn = built.draw?.().catch((error) => main.prepend(problem(error).content));
  if (before && focused !== field) ((stays && refocused(focused)) || main.querySelector("h1")).focus({ preventScroll: true });
  scrollTo(0, stays ? scrolled : 0);
  await drawn;
  if (stays) scrollTo(0, scrolled);
  if (hash === location.hash) main.ariaBusy = "false";
}

const refocused = ({ id }) => byId(id) ?? byId(id.replace(/^Next/, "Previous")) ?? byId(id.replace(/^Previous/, "Next"));

// One view at a time, so that a slow answer never covers a later one.
function follow() {
  const hash = location.hash;
  main.ariaBusy = "true";
  turn = turn.then(() => show(hash));
}

let typing;
function find(isFinal) {
  clearTimeout(typing);
  const { view, parameters } = here();
  const target = address("search", { q: field.value, type: view === "search" ? parameters.get("type") : null });
  if (isFinal) field.blur();
  if (target === location.hash) isFinal && main.querySelector("h1")?.focus();
  else if (view === "search") location.replace(target);
  else location.hash = target;
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  find(true);
});
field.addEventListener("input", () => {
  clearTimeout(typing);
  if (opened?.is_quick_to_search && field.value) typing = setTimeout(() => document.activeElement === field && find(false), 250);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  field.select();
  field.focus();
});
addEventListener("hashchange", follow);
follow();
