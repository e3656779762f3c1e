// A scene's boxes, graph and list of edges. Pointing at any of them lights the same thing in all.

import { byId, count, html, svg } from "./dom.js";
import { showOnly } from "./state.js";

const percent = (share) => `${100 * share}%`;
const tripletOf = (edge) => [edge.subject_label, edge.predicate, edge.object_label].join(",");

/** Draws the boxes on the photo, and gives the elements for the panel. */
export function drawScene({ image, objects, relationships, graph, stored }) {
  const objectById = new Map(objects.map((object) => [object.object_id, object]));
  const keysOfEdge = (number) => {
    const { subject_id: subject, object_id: object } = relationships[number];
    return [`edge-${number}`, `object-${subject}`, `object-${object}`];
  };
  const keysOfObject = (id) => [
    `object-${id}`,
    ...relationships.flatMap((_, n) => (keysOfEdge(n).includes(`object-${id}`) ? keysOfEdge(n) : [])),
  ];
  const forObject = (id) => linked(`object-${id}`, keysOfObject(id));
  const forEdge = (number) => linked(`edge-${number}`, keysOfEdge(number));

  // The largest go underneath, so that every box can be pointed at.
  const area = (o) => (o.x2 - o.x1) * (o.y2 - o.y1);
  const stacked = objects.toSorted((first, second) => area(second) - area(first));
  byId("boxes").replaceChildren(...stacked.map((o) => box(o, image, forObject(o.object_id))));
  light([]);

  const pills = graph.nodes.map((node) => {
    if (node.edge !== null) {
      const onclick = () => showOnly("triplet", tripletOf(relationships[node.edge]));
      return pill(node, { ...forEdge(node.edge), class: "node predicate", onclick });
    }
    const object = objectById.get(node.object_id);
    const onclick = () => showOnly("object", object.label);
    const style = { "--colour": node.colour };
    return pill(node, { ...forObject(node.object_id), class: "node", style, onclick }, classes(object));
  });
  const thing = (id) => {
    const { name, colour } = objectById.get(id);
    return html("span", { class: "thing cut", style: { "--colour": colour } }, name);
  };
  const rows = relationships.map((edge, number) => {
    const onclick = () => showOnly("triplet", tripletOf(edge));
    return html(
      "button",
      { ...forEdge(number), class: "edge", title: "Find other images with this", onclick },
      thing(edge.subject_id),
      html("span", { class: "predicate cut" }, edge.predicate),
      thing(edge.object_id),
      html("span", { class: "number" }, edge.score.toFixed(2)),
    );
  });

  const tally = (shown, total, noun) => (shown < total ? `${shown} of ` : "") + count(total, noun);
  const drawn = [
    tally(graph.nodes.length - graph.arrows.length, stored.objects, "object"),
    tally(graph.arrows.length, stored.relationships, "relationship"),
  ];
  const viewBox = `0 0 ${graph.width} ${graph.height}`;
  const nothing = stored.objects ? "Nothing scores this high." : "No objects were found.";
  return [
    html("h2", {}, "Scene graph", html("span", {}, drawn.join(", "))),
    objects.length
      ? svg("svg", { class: "graph", viewBox }, graph.arrows.map(arrow), pills)
      : html("p", { class: "faint" }, nothing),
    ...(rows.length ? [html("h2", {}, "Relationships"), ...rows] : []),
  ];
}

function box(object, { width, height }, properties) {
  const style = {
    "--colour": object.colour,
    left: percent(object.x1 / width),
    top: percent(object.y1 / height),
    width: percent((object.x2 - object.x1) / width),
    height: percent((object.y2 - object.y1) / height),
  };
  const element = html(
    "div",
    { ...properties, class: "box", title: classes(object), style },
    html("span", {}, `${object.name} ${Math.round(100 * object.score)}%`),
  );
  element.classList.toggle("at-top", object.y1 < 0.05 * height); // where its label would be cut off
  element.classList.toggle("at-right", object.x1 > 0.85 * width);
  return element;
}

const classes = ({ top_labels: labels, top_scores: scores }) =>
  (labels ?? []).map((label, rank) => `${label} ${(100 * scores[rank]).toFixed(1)}%`).join("\n");

function pill({ text, x, y, width, height }, properties, tip = "") {
  const shape = svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 8 });
  return svg("g", properties, svg("title", {}, tip), shape, svg("text", { x, y }, text));
}

function arrow({ edge, line, head }) {
  const shapes = [svg("polyline", { points: line.join(" ") }), svg("polygon", { points: head.join(" ") })];
  return svg("g", { class: "arrow", "data-key": `edge-${edge}` }, shapes);
}

/** The properties of an element that stands for `key`, and lights `keys` while it is pointed at. */
function linked(key, keys) {
  const [on, off] = [() => light(keys), () => light([])];
  return { "data-key": key, onpointerenter: on, onpointerleave: off, onfocus: on, onblur: off };
}

function light(keys) {
  byId("detail").classList.toggle("pointing", keys.length > 0);
  for (const element of byId("detail").querySelectorAll("[data-key]")) {
    element.classList.toggle("lit", keys.includes(element.dataset.key));
  }
}
