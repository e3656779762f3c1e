// The lists of objects and relationships with their counts, and the chips of those in force.

import { byId, html } from "./dom.js";
import { current, go, imagePath, latestOnly, toggleFilter } from "./state.js";

export const LISTS = { objects: "object", relationships: "triplet" };
const askFacets = latestOnly();

/** A label, or a triplet with its predicate in colour. */
export function termsText([subject, predicate, object]) {
  const rest = predicate && [" ", html("span", { class: "predicate" }, predicate), " ", object];
  return html("span", { class: "cut" }, subject, rest);
}

/** A row with a name and a count, over a bar as long as its share of `most`. */
export function countRow(tag, name, count, most, properties = {}) {
  const style = { "--share": `${(100 * count) / most}%` };
  const number = html("span", { class: "number" }, count.toLocaleString());
  return html(tag, { class: "facet", style, ...properties }, name, number);
}

export async function showFilters() {
  const state = current();
  showChips(state);
  const containing = byId("containing").value;
  const asked = { object: state.object, triplet: state.triplet, containing, limit: 100 };
  const facets = await askFacets("api/facets", asked).catch(() => null); // the grid says why
  const focused = document.activeElement.closest(".facet")?.title;
  for (const [table, list] of Object.entries(LISTS)) {
    const rows = (facets?.[table] ?? []).map(({ terms, count }, _, [first]) =>
      countRow("button", termsText(terms), count, first.count, {
        title: terms.join(" "),
        "aria-pressed": state[list].includes(terms.join(",")),
        onclick: () => toggleFilter(list, terms.join(",")),
      }),
    );
    const none = html("p", { class: "faint" }, facets ? "None" : "Not available");
    byId(table).replaceChildren(...(rows.length ? rows : [none]));
    rows.find((row) => row.title === focused)?.focus();
  }
}

function showChips({ like, object, triplet }) {
  const chip = (onclick, ...content) =>
    html("button", { class: "chip", title: "Remove", onclick }, content);
  const thumbnail = () => html("img", { src: imagePath(like, "/thumbnail"), alt: "" });
  byId("chips").replaceChildren(
    ...(like ? [chip(() => go({ like: "" }), thumbnail(), "Like this image")] : []),
    ...object.map((name) => chip(() => toggleFilter("object", name), termsText([name]))),
    ...triplet.map((name) => {
      const terms = name.split(",");
      const text = termsText(terms.length === 3 ? terms : [name]);
      return chip(() => toggleFilter("triplet", name), text);
    }),
  );
}

byId("containing").addEventListener("input", showFilters);
