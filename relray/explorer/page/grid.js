// The grid of thumbnails, which loads more as it scrolls.

import { byId, count, fileName, html, notice } from "./dom.js";
import { cleared, current, go, imagePath, latestOnly, link, moreLike } from "./state.js";

const PAGE = 60;
const askPage = latestOnly();
const grid = byId("grid");
let tiles = new Map(); // image id -> its link, in the grid's order
let offset = 0;
let exhausted = true;
let loading = null;

export const imageIds = () => [...tiles.keys()];
export const focusedImage = () => document.activeElement.closest(".tile")?.dataset.id;
export const focusImage = (id) => tiles.get(id)?.focus();

export function showGrid() {
  [offset, exhausted, loading] = [0, false, null];
  grid.ariaBusy = "true";
  byId("count").textContent = "Searching…";
  return loadMore();
}

export function loadMore() {
  if (!exhausted) loading ??= loadPage().finally(() => (loading = null));
  return loading;
}

async function loadPage() {
  const { q, method, like, object, triplet } = current();
  const asked = { q, method, like, object, triplet, offset, limit: PAGE };
  const page = await askPage("api/search", asked).catch((error) => ({ error }));
  if (offset === 0) restart(page);
  const results = page.results ?? [];
  // A run may commit between two pages, and shift an image from one into the next.
  for (const image of results) if (!tiles.has(image.image_id)) grid.append(tile(image));
  offset += results.length;
  exhausted = results.length < PAGE;
  byId("end").replaceChildren(page.error ? failure(page.error) : tiles.size ? "" : emptiness());
  nearEnd.disconnect();
  nearEnd.observe(byId("end")); // this reports again if the page did not fill the window
}

function restart({ total, notes = [], error }) {
  tiles = new Map();
  grid.replaceChildren();
  grid.ariaBusy = "false";
  byId("results").scrollTop = 0;
  const summary = total === null ? "Best matches first" : count(total ?? 0, "image");
  byId("count").textContent = error ? "" : summary;
  byId("notes").textContent = byId("notes").title = notes.join(" · ");
}

function failure(error) {
  const startOver = () => (tiles.size || !location.search ? location.reload() : go(cleared()));
  return notice("That did not work", error.message, "Start over", startOver);
}

function emptiness() {
  const { object, triplet } = current();
  if (!object.length && !triplet.length) {
    return notice("No images yet", "If a run is under way, they appear as it commits them.");
  }
  const clear = () => go({ object: [], triplet: [] });
  return notice("No image matches", "None has all of these at once.", "Clear the filters", clear);
}

function tile({ image_id: id, uri, caption, score, width, height }) {
  const text = caption ?? fileName(uri);
  const onerror = (event) => event.target.replaceWith("File not available");
  const image = html("img", { src: imagePath(id, "/thumbnail"), alt: "", loading: "lazy", onerror });
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // a new tab or window
    event.preventDefault();
    go({ image: id });
  };
  const anchor = html(
    "a",
    { href: link({ image: id }), title: `${text}\n${uri}`, onclick },
    html("div", { class: "picture" }, image),
    html("p", { class: "cut" }, text),
  );
  tiles.set(id, anchor);
  const similar = { class: "badge like", tabindex: -1, onclick: () => moreLike(id) };
  return html(
    "div",
    { class: "tile", "data-id": id, style: { "--ratio": Math.min(2.2, Math.max(0.6, width / height)) } },
    anchor,
    score !== null && html("span", { class: "badge" }, score.toFixed(2)),
    html("button", similar, "More like this"),
  );
}

/** Moves the focus by an arrow key: along the grid's order, or to the nearest tile a row away. */
export function moveFocus(key) {
  const links = [...tiles.values()];
  const at = imageIds().indexOf(focusedImage());
  if (at < 0) return links[0]?.focus();
  if (key === "ArrowLeft") return links[at - 1]?.focus();
  if (key === "ArrowRight") return links[at + 1]?.focus();
  const box = (element) => element.getBoundingClientRect();
  const here = box(links[at]);
  const onward = key === "ArrowDown" ? links.slice(at) : links.slice(0, at).reverse();
  const top = onward.map((other) => box(other).top).find((y) => y !== here.top);
  const away = (other) => Math.abs(box(other).left + box(other).right - here.left - here.right);
  const row = onward.filter((other) => box(other).top === top);
  row.sort((first, second) => away(first) - away(second))[0]?.focus();
}

const nearEnd = new IntersectionObserver(([end]) => end.isIntersecting && loadMore(), {
  root: byId("results"),
  rootMargin: "600px",
});
