// Plots. A chart is {title, x, y, series, note}:
//   an axis is {unit, name, log, from, to, names}; see scale.js
//   a series is {label, color, points, dots, faded}
//   a point is [x, y], and for a dot also its label
import { fill, h, svg } from "./dom.js";
import { categorical, linear, logarithmic, UNITS } from "./scale.js";

const MARGIN = { top: 12, right: 18, bottom: 24 };
const LETTER_WIDTH = 6.5;

export const color = (index) => `var(--series-${index % 8})`;
export const swatch = (color) => h("span", { class: "swatch", style: { color } });

function scaleFor(axis, values, marks, rounded) {
  if (axis.names) return categorical(axis.names, marks);
  const low = values.reduce((a, b) => Math.min(a, b), axis.log ? Infinity : (axis.from ?? Infinity));
  const high = values.reduce((a, b) => Math.max(a, b), axis.to ?? -Infinity);
  return (axis.log ? logarithmic : linear)(low, high, UNITS[axis.unit], marks, rounded);
}

/** Gives each point its place in pixels. */
function layOut({ x, y, series }, width, height) {
  const fits = ([a, b]) => (!x.log || a > 0) && (!y.log || b > 0);
  const all = series.flatMap((one) => one.points.filter(fits));
  if (!all.length) return null;
  const up = scaleFor(y, all.map((point) => point[1]), Math.round(height / 40), true);
  const left = 16 + LETTER_WIDTH * Math.max(...up.marks.map(([, words]) => words.length), 3);
  const across = scaleFor(x, all.map((point) => point[0]), Math.max(Math.floor(width / 70), 2));
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const toX = (value) => left + 6 + across.at(value) * (right - left - 12);
  const toY = (value) => bottom - up.at(value) * (bottom - MARGIN.top);
  const place = (one) =>
    one.points.filter(fits).map((point) => ({ one, point, x: toX(point[0]), y: toY(point[1]) }));
  return { left, right, bottom, toX, toY, up, across, lines: series.map(place).filter((l) => l.length) };
}

const drawAxes = ({ left, right, bottom, toX, toY, up, across }) => [
  up.marks.map(([value, words]) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: toY(value), y2: toY(value) }),
    svg("text", { x: left - 8, y: toY(value) + 4, "text-anchor": "end" }, words),
  ]),
  across.marks.map(([value, words]) =>
    svg("text", { x: toX(value), y: bottom + 16, "text-anchor": "middle" }, words)),
];

const drawDot = ({ one, x, y }, r) =>
  svg("circle", { class: "dot", cx: x, cy: y, r, style: { color: one.color } });

function drawLine(line) {
  const { dots, faded, color } = line[0].one;
  if (dots || line.length === 1) return line.map((placed) => drawDot(placed, 3.5));
  const d = `M${line.map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;
  return svg("path", { class: "curve", d, opacity: faded && 0.45, style: { color } });
}

const closest = (list, distance) => list.reduce((a, b) => (distance(b) < distance(a) ? b : a));

/** The dot under the pointer, or else each line's point that is above or below it. */
function pointedAt(lines, x, y) {
  const dots = lines.filter((line) => line[0].one.dots).flat();
  if (dots.length) return [closest(dots, (dot) => Math.hypot(dot.x - x, dot.y - y))];
  const gap = (placed) => Math.abs(placed.x - x);
  const nearest = lines.map((line) => closest(line, gap));
  const best = closest(nearest, gap);
  return [best, ...nearest.filter((placed) => placed !== best && gap(placed) < gap(best) + 8)];
}

function describe({ x, y }, found) {
  const at = found[0].point[0];
  const highestFirst = [...found].sort((a, b) => a.y - b.y);
  return [
    h("div", { class: "soft" }, `${x.name ?? ""} ${x.names?.[at] ?? UNITS[x.unit].value(at)}`),
    highestFirst.map(({ one, point }) =>
      h("div", {},
        h("span", { class: "clip" }, swatch(one.color), point[2] ?? one.label),
        h("strong", {}, UNITS[y.unit].value(point[1])))),
  ];
}

function legendOf({ series, note }) {
  const named = new Map(series.map((one) => [one.color + one.label, one]));
  return [
    [...named.values()].map((one) => h("span", { class: "clip" }, swatch(one.color), one.label)),
    note && h("em", {}, note),
  ];
}

function chart() {
  let spec, layout, log;
  const title = h("h2", { class: "clip" });
  const toggle = h("button",
    { type: "button", class: "quiet push", onclick: () => ((log = !log), draw()) }, "log");
  const [picture, marks] = [svg("svg", { role: "img" }), svg("g")];
  const tip = h("div", { class: "tip", hidden: "" });
  const plot = h("div", { class: "plot", onpointermove: point, onpointerleave: leave }, picture, tip);
  const legend = h("div", { class: "legend" });

  function draw() {
    const { clientWidth: width, clientHeight: height } = plot;
    if (!width) return;
    toggle.setAttribute("aria-pressed", Boolean(log));
    layout = layOut({ ...spec, y: { ...spec.y, log } }, width, height);
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    const middle = { x: width / 2, y: height / 2, "text-anchor": "middle" };
    fill(picture, layout ? [drawAxes(layout), layout.lines.map(drawLine), marks]
      : svg("text", middle, "No value can be drawn"));
  }

  function point({ clientX, clientY }) {
    if (!layout) return;
    const box = plot.getBoundingClientRect();
    const found = pointedAt(layout.lines, clientX - box.left, clientY - box.top);
    const { x } = found[0];
    fill(marks,
      svg("line", { class: "cursor", x1: x, x2: x, y1: MARGIN.top, y2: layout.bottom }),
      found.map((placed) => drawDot(placed, placed.one.dots ? 5.5 : 3.5)));
    fill(tip, describe(spec, found)).hidden = false;
    tip.style.left = `${x > box.width / 2 ? x - 12 - tip.offsetWidth : x + 12}px`;
  }

  function leave() {
    fill(marks);
    tip.hidden = true;
  }

  function show(fresh) {
    spec = fresh;
    log ??= spec.y.log;
    fill(title, spec.title).title = spec.title;
    picture.setAttribute("aria-label", spec.title);
    toggle.style.visibility = spec.y.unit === "number" && spec.y.from == null ? "" : "hidden";
    fill(legend, legendOf(spec));
    draw();
  }

  new ResizeObserver(draw).observe(plot);
  const element = h("section", { class: "card chart" }, h("header", {}, title, toggle), plot, legend);
  return { element, show };
}

/** A grid of charts, each of which keeps its scale when it is shown again under the same title. */
export function chartGrid() {
  const element = h("div", { class: "charts" });
  let charts = new Map();

  function show(specs) {
    const before = [...charts.values()];
    charts = new Map(specs.map(({ title }) => [title, charts.get(title) ?? chart()]));
    const now = [...charts.values()];
    if (now.length !== before.length || now.some((one, i) => one !== before[i]))
      fill(element, now.map((one) => one.element));
    for (const spec of specs) charts.get(spec.title).show(spec);
  }
  return { element, show };
}
