// The pieces that several views are made of.
import { runPath, withQuery } from "./api.js";
import { fill, h, refill } from "./dom.js";
import { brief, count, naturally } from "./format.js";

export const runLink = (id, tab, query) => withQuery(`#/${runPath(id, tab)}`, query);

/** Names the view in the title and the top bar. */
export function announce(title) {
  document.title = `${title ?? "Runs"} · Howdah`;
  const trail = document.getElementById("trail");
  fill(trail, h("a", { href: "#/" }, "Runs"), title && h("span", {}, title));
}

export const badge = (status) => h("span", { class: "badge", "data-status": status }, status);

export const soft = (...children) => h("span", { class: "soft" }, children);

export const empty = (title, ...words) => h("div", { class: "empty" }, h("strong", {}, title), words);

export const card = (title, ...children) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title)), children);

export const chips = (values) =>
  Object.entries(values ?? {}).map(([name, value]) =>
    h("span", { class: "chip" }, h("span", {}, `${name}=`), brief(value)),
  );

/** [label, value] pairs side by side. Those without a value are left out. */
export const facts = (list) =>
  h("dl", { class: "facts" }, list.map(([label, value]) =>
    value != null && h("div", {}, h("dt", {}, label), h("dd", {}, value))));

/** A card of [name, text] pairs, or nothing if there are none. */
export function pairs(title, list) {
  const rows = list.map(([name, text]) => h("tr", {}, h("th", {}, name), h("td", {}, text)));
  const body = h("table", { class: "pairs" }, h("tbody", {}, rows));
  return rows.length > 0 && card(title, h("div", { class: "scroll" }, body));
}

/** Buttons of which one is pressed. `options` are [value, label] pairs. */
export function choice(label, options, chosen, choose) {
  const buttons = options.map(([value, words]) =>
    h("button", { type: "button", onclick: () => (press(value), choose(value)) }, words));
  const press = (value) =>
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", options[i][0] === value));
  press(chosen);
  return h("div", { class: "choice", role: "group", "aria-label": label }, buttons);
}

/** Calls back once the typing pauses. */
export function searchBox(attributes, search) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => target.isConnected && search(target.value.trim()), 150);
  };
  return h("input", { type: "search", spellcheck: "false", ...attributes, oninput });
}

export const moreButton = (words, onclick) =>
  h("button", { type: "button", class: "more", onclick }, words);

/**
 * A column is {title, cell(row), class, key}. Those with a key can be sorted by:
 * `order` is {key, descending}, and `reorder` gets the one that the user asks for.
 */
export function table(columns, rows, order, reorder) {
  const head = ({ title, key, class: kind }) => {
    const sorted = key && key === order.key;
    const onclick = () => reorder({ key, descending: sorted && !order.descending });
    return h("th",
      { class: kind, "aria-sort": sorted && (order.descending ? "descending" : "ascending") },
      key ? h("button", { type: "button", onclick }, title) : title);
  };
  const line = (row) => h("tr", {}, columns.map((c) => h("td", { class: c.class }, c.cell(row))));
  return h("div", { class: "scroll" },
    h("table", {}, h("thead", {}, h("tr", {}, columns.map(head))), h("tbody", {}, rows.map(line))));
}

/** By `value(row)`, with the rows that have none last. */
export function sortedBy(rows, value, descending) {
  const compare = (a, b) =>
    a == null || b == null ? (a == null) - (b == null)
    : (descending ? -1 : 1) * (typeof a === "number" && typeof b === "number" ? a - b : naturally(a, b));
  return [...rows].sort((a, b) => compare(value(a), value(b)));
}

/** A table that sorts and pages its own rows. A column with a key also has `value(row)`. */
export function localTable(noun, order = {}) {
  const element = h("div");
  let [columns, rows, shown] = [[], [], 20];

  function draw() {
    const value = columns.find((column) => column.key && column.key === order.key)?.value;
    const sorted = value ? sortedBy(rows, value, order.descending) : rows;
    refill(element,
      table(columns, sorted.slice(0, shown), order, (asked) => ((order = asked), draw())),
      rows.length > shown &&
        moreButton(`Show more of ${count(rows.length, noun)}`, () => ((shown *= 4), draw())));
  }
  return { element, show: (...fresh) => (([columns, rows] = fresh), draw()) };
}
