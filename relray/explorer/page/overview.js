// The whole output at a glance: totals, the commonest things, and what failed.

import { byId, html, notice } from "./dom.js";
import { LISTS, countRow, termsText } from "./filters.js";
import { ask, showOnly } from "./state.js";

const card = (title, ...content) => html("section", { class: "card" }, html("h2", {}, title), content);
const orElse = (rows, text) => (rows.length ? rows : html("p", { class: "faint" }, text));

export async function showOverview() {
  const view = byId("overview");
  if (!view.hasChildNodes()) view.append(notice("Counting…", ""));
  try {
    const answers = [ask("api/summary"), ask("api/facets", { limit: 15 }), ask("api/errors")];
    view.replaceChildren(...overview(...(await Promise.all(answers))));
  } catch (error) {
    view.replaceChildren(notice("That did not work", error.message, "Try again", showOverview));
  }
}

function overview({ output, rows }, facets, { kinds }) {
  const totals = Object.entries(rows).map(([table, number]) =>
    card(table, html("strong", {}, number.toLocaleString())),
  );
  const commonest = Object.entries(LISTS).map(([table, list]) => {
    const bars = facets[table].map(({ terms, count }, _, [first]) =>
      countRow("button", termsText(terms), count, first.count, {
        onclick: () => showOnly(list, terms.join(",")),
      }),
    );
    return card(`Commonest ${table}, by images`, orElse(bars, "There are none."));
  });
  return [
    html("h1", {}, output),
    html("div", { class: "cards totals" }, totals),
    html("div", { class: "cards" }, commonest),
    card("Errors by kind", orElse(kinds.map(errorKind), "No image has failed.")),
  ];
}

function errorKind({ kind, count, examples }, _, [first]) {
  const lines = examples.map(({ uri, message }) =>
    html("p", {}, uri, " ", html("span", { class: "faint" }, message)),
  );
  const more = count - examples.length;
  const rest = more > 0 && `${more.toLocaleString()} more are in the errors table.`;
  return html(
    "details",
    {},
    countRow("summary", html("span", {}, kind), count, first.count),
    lines,
    rest && html("p", { class: "faint" }, rest),
  );
}
