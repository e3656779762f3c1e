// The state of the page, which lives in its URL, and requests to the server.

const DEFAULTS = { view: "", q: "", method: "", like: "", image: "", score: "" };
const LISTS = ["object", "triplet"];

export function current() {
  const parameters = new URLSearchParams(location.search);
  const texts = Object.keys(DEFAULTS).map((name) => [name, parameters.get(name) ?? ""]);
  return Object.fromEntries([...texts, ...LISTS.map((name) => [name, parameters.getAll(name)])]);
}

export const cleared = () => ({ ...DEFAULTS, object: [], triplet: [] });
export const link = (changes) => location.pathname + queryString({ ...current(), ...changes });

/** Changes the state. `replace` keeps a small step out of the browser's history. */
export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

export const moreLike = (id) => go({ like: id, q: "", method: "", image: "", view: "" });
export const showOnly = (list, name) => go({ ...cleared(), [list]: [name] });

export function toggleFilter(list, name) {
  const names = current()[list];
  go({ [list]: names.includes(name) ? names.filter((n) => n !== name) : [...names, name] });
}

function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value].flat().filter((item) => item !== "").map((item) => [name, item]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

// Addresses are relative, so that a proxy may serve the page under any path.
export const imagePath = (id, what = "") => `api/images/${encodeURIComponent(id)}${what}`;

export async function ask(path, parameters = {}) {
  let response, answer;
  try {
    response = await fetch(path + queryString(parameters));
    answer = await response.json();
  } catch {
    throw new Error("The explorer does not answer. Is relray explore still running?");
  }
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** An `ask` for one view: the answer to a question that a later one has overtaken never comes. */
export function latestOnly() {
  let newest;
  return (path, parameters) =>
    new Promise((resolve, reject) => {
      const asked = (newest = ask(path, parameters));
      asked.then(
        (answer) => asked === newest && resolve(answer),
        (error) => asked === newest && reject(error),
      );
    });
}
