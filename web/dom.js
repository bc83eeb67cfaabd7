// Builds elements. A string only ever becomes a text node, so nothing that a run wrote is markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the children. Lists are flattened; null, undefined, false and "" are left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity))
    if (child != null && child !== false && child !== "") fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** As fill, but not if it would look the same, so that a refresh keeps selection and scrolling. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(false), children);
  return fresh.isEqualNode(element) ? element : fill(element, [...fresh.childNodes]);
}
