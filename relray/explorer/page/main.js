// Keeps the views in step with the URL, and with a run that is still writing. Handles the keys.

import { showDetail, showSteps, step, toggleBoxes } from "./detail.js";
import { byId, count, fileName, html } from "./dom.js";
import { showFilters } from "./filters.js";
import { focusedImage, moveFocus, showGrid } from "./grid.js";
import { showOverview } from "./overview.js";
import { ask, cleared, current, go, moreLike } from "./state.js";

const POLL_MILLISECONDS = 5000;
const METHODS = { auto: "everything", joint: "pictures", caption: "captions", glove: "captions (GloVe)", rnn: "captions (RNN)" };
const [query, method, news] = ["query", "method", "news"].map(byId);
let drawn = null; // the part of the state that the grid or the overview was drawn for
let counted = null; // the output's row counts at that time
let comparable = true; // whether the output has embeddings

function render() {
  const { image, score, ...browsing } = current();
  if (drawn !== JSON.stringify(browsing)) {
    [drawn, counted, news.hidden] = [JSON.stringify(browsing), null, true];
    const overview = browsing.view === "overview";
    byId("browse").hidden = byId("show-overview").ariaCurrent = overview;
    byId("overview").hidden = byId("show-images").ariaCurrent = !overview;
    query.value = browsing.q;
    if (overview) showOverview();
    else Promise.all([showGrid(), showFilters()]).then(showSteps);
    watchOutput();
  }
  showDetail();
}

function refresh() {
  drawn = null;
  render();
}

async function watchOutput() {
  const summary = await ask("api/summary").catch(() => null);
  if (!summary) return;
  document.title = [current().q, fileName(summary.output), "relray"].filter(Boolean).join(" · ");
  if (!counted || !counted.images) showMethods(summary.methods);
  counted ??= summary.rows;
  if (JSON.stringify(counted) === JSON.stringify(summary.rows)) return;
  if (!counted.images) return refresh(); // nothing was on show, so nothing moves under the user
  const added = summary.rows.images - counted.images;
  news.textContent = `${added > 0 ? count(added, "new image") : "The output changed"} · Refresh`;
  news.hidden = false;
}

function showMethods(methods) {
  method.replaceChildren(...methods.map((value) => html("option", { value }, `in ${METHODS[value] ?? value}`)));
  method.value = current().method || "auto";
  method.hidden = query.disabled = !methods.length;
  query.placeholder = methods.length
    ? "Describe a photo, such as “a man riding a horse”"
    : "This output has no captions or embeddings to search";
  comparable = methods.includes("joint");
  document.body.classList.toggle("incomparable", !comparable);
}

function search(event) {
  event.preventDefault();
  const chosen = method.value === "auto" ? "" : method.value;
  go({ q: query.value.trim(), method: chosen, like: "", view: "" });
}

function actionFor({ key, target }) {
  const { image, view } = current();
  const chosen = image || focusedImage();
  if (target.matches("input[type=search], select")) {
    return key === "ArrowDown" && target === query && (() => moveFocus(key));
  }
  if (key === "m" && chosen && comparable) return () => moreLike(chosen);
  if (image) {
    const steps = target.id === "score" ? {} : { ArrowLeft: () => step(-1), ArrowRight: () => step(1) };
    return { ...steps, b: toggleBoxes, Escape: () => go({ image: "" }) }[key];
  }
  if (key.startsWith("Arrow") && !view) return () => moveFocus(key);
  return { "/": () => query.select(), o: () => go({ view: view ? "" : "overview" }) }[key];
}

addEventListener("keydown", (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("popstate", render);
byId("search").addEventListener("submit", search);
method.addEventListener("change", search);
query.addEventListener("input", () => !query.value && current().q && go({ q: "" }));
news.addEventListener("click", refresh);
byId("show-images").addEventListener("click", () => go({ view: "" }));
byId("show-overview").addEventListener("click", () => go({ view: "overview" }));
byId("home").addEventListener("click", (event) => {
  event.preventDefault();
  go(cleared());
});
setInterval(() => document.hidden || watchOutput(), POLL_MILLISECONDS);
render();
