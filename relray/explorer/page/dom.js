// Making elements. Strings always become text nodes, so no name or caption is ever markup.

export const byId = (id) => document.getElementById(id);
export const count = (number, noun) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const fileName = (uri) => uri.slice(uri.lastIndexOf("/") + 1);

/** `properties`: attributes, listeners such as `onclick`, and `style` as an object. */
export const html = (tag, properties, ...children) =>
  fill(document.createElement(tag), properties, children);

export const svg = (tag, properties, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

function fill(element, { style = {}, ...properties }, children) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** An empty or a failed view: what happened, why, and a way on. */
export function notice(title, text, action, onclick) {
  const button = action && html("button", { class: "primary", onclick }, action);
  return html("div", { class: "notice" }, html("h3", {}, title), html("p", {}, text), button);
}
