// A run's metrics and its use of the machines, over time.
import { follow, latest, runPath, withQuery } from "./api.js";
import { chartGrid, color } from "./chart.js";
import { fill, h } from "./dom.js";
import { count, isLive, naturally } from "./format.js";
import { choice, searchBox, soft } from "./widgets.js";

// The members of a point, as the server sends it.
const [TIME, VALUE, STEP, ATTEMPT] = [0, 1, 2, 3];
const MANY_METRICS = 8;

export const AXES = [["step", "By step"], ["time", "By time"]];

export const hasSteps = (lines) => lines.every(({ points }) => points.every((p) => p[STEP] != null));

export const xAxis = (byStep) => (byStep ? { unit: "whole", name: "step" } : { unit: "time", from: 0 });

/** One series for each attempt, since a restart goes back to an earlier step. */
export function seriesOf(line, run, byStep, look) {
  const began = run.started_ms ?? run.created_ms;
  const attempts = new Map();
  for (const point of line.points) {
    if (!attempts.has(point[ATTEMPT])) attempts.set(point[ATTEMPT], []);
    const x = byStep ? point[STEP] : Math.max(point[TIME] - began, 0);
    attempts.get(point[ATTEMPT]).push([x, point[VALUE]]);
  }
  const last = Math.max(...attempts.keys());
  return [...attempts].map(([attempt, points]) => ({ ...look, points, faded: byStep && attempt < last }));
}

export const inOrder = (list) => [...list].sort((a, b) => naturally(a.name, b.name));

function chartOf(plot, run, byStep, y, title = plot.name) {
  const unplotted = plot.lines.reduce((sum, line) => sum + line.not_finite, 0);
  const notes = [
    plot.lines_left_out > 0 && `and ${plot.lines_left_out} more`,
    unplotted > 0 && `${count(unplotted, "value")} not finite`,
  ];
  const series = inOrder(plot.lines).flatMap((line, i) =>
    seriesOf(line, run, byStep, { label: line.name, color: color(i) }));
  return { title, x: xAxis(byStep), y, series, note: notes.filter(Boolean).join("; ") };
}

/**
 * `current()` gives the run's latest summary. Nothing is fetched until `open` is called, which for a
 * sweep takes the names of the trials to show.
 */
export function metricsSection(current, signal) {
  const [grid, trouble, note] = [chartGrid(), h("div"), soft()];
  const nextSignal = latest(signal);
  let [axis, answer, path, trials] = ["step"];
  const filter = searchBox({ placeholder: "Filter metrics", "aria-label": "Filter metrics" }, load);
  const axes = choice("Horizontal axis", AXES, axis, (chosen) => ((axis = chosen), draw()));
  const head = h("div", { class: "row", hidden: "" },
    h("h2", {}, current().sweep ? "Metrics of the leading trials" : "Metrics"),
    note, h("div", { class: "row push" }, filter, axes));

  function draw() {
    const { plots, plots_left_out } = answer;
    filter.hidden &&= plots.length < MANY_METRICS;
    head.hidden = !plots.length && filter.hidden;
    fill(note, plots_left_out > 0 && `${plots_left_out} more are not shown: filter to see them`);
    grid.show(inOrder(plots).map((plot) =>
      chartOf(plot, current(), axis === "step" && hasSteps(plot.lines), { unit: "number" })));
  }

  function load() {
    const wanted = withQuery(runPath(current().id, "metrics"), { match: filter.value.trim(), trials });
    if (wanted === path) return;
    path = wanted;
    const show = (fresh) => ((answer = fresh), draw());
    fill(trouble, follow(path, nextSignal(), () => isLive(current()), show));
  }

  filter.hidden = true;
  const open = (names) => ((trials = names?.join(" ")), load());
  return { elements: [head, trouble, grid.element], open };
}

const USAGE = [
  ["cores", "CPU cores", { unit: "number", from: 0 }],
  ["memory_bytes", "Memory", { unit: "bytes", from: 0 }],
  ["gpu_utilization", "GPU use", { unit: "percent", from: 0, to: 100 }],
  ["gpu_memory_bytes", "GPU memory", { unit: "bytes", from: 0 }],
];

export function usageSection(current, signal) {
  const [grid, head] = [chartGrid(), h("h2", { hidden: "" }, "Resources")];
  const trouble = follow(runPath(current().id, "usage"), signal, () => isLive(current()), ({ plots }) => {
    head.hidden = !plots.length;
    grid.show(USAGE.flatMap(([name, title, y]) =>
      plots.filter((plot) => plot.name === name).map((plot) => chartOf(plot, current(), false, y, title))));
  });
  return [head, trouble, grid.element];
}
