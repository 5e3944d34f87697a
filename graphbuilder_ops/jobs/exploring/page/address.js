// The address says all that a view shows: #/VIEW?PARAMETERS. Requests go to api/ beside the page.

const given = new URLSearchParams(location.search);
const token = takeToken();

// It leaves the address, which can then be copied or shown. The storage belongs to this port alone.
function takeToken() {
  const own = given.get("token");
  try {
    if (!own) return localStorage.getItem("graphbuilder-token");
    localStorage.setItem("graphbuilder-token", own);
    given.delete("token");
    history.replaceState(null, "", location.pathname + (given.size ? `?${given}` : "") + location.hash);
  } catch {
    // Without storage, the address keeps it.
  }
  return own;
}

export function here() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || "overview", parameters: new URLSearchParams(query) };
}

function encoded(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((item) => [name, item]));
  return new URLSearchParams(pairs).toString();
}

// It stays in the snapshot that is shown, unless the values name another.
export function address(view, values = {}) {
  const query = encoded({ snapshot: here().parameters.get("snapshot"), ...values });
  return `#/${view === "overview" ? "" : view}${query && `?${query}`}`;
}

export async function ask(view, values = {}) {
  const url = `api/${view}?${encoded({ graph: given.get("graph"), ...values })}`;
  const response = await fetch(url, { headers: token ? { "X-Token": token } : {} }).catch(() => {
    throw new Error("The server does not answer. If it has stopped, start it again and open its new address.");
  });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error ?? body.detail ?? `The server answered with ${response.status}.`);
  return body;
}
