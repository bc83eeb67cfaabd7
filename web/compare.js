// Runs side by side.
import { get, repeat, runPath } from "./api.js";
import { chartGrid, color, swatch } from "./chart.js";
import { flattened, settingsOf } from "./details.js";
import { h, refill } from "./dom.js";
import { brief, duration, elapsed, exact, isLive, naturally, NONE, size, time } from "./format.js";
import { AXES, hasSteps, inOrder, seriesOf, xAxis } from "./plots.js";
import { announce, badge, choice, empty, runLink } from "./widgets.js";

export const MOST_COMPARED = 8;

const peakMemory = (run) => (run.tasks ?? []).reduce((most, t) => Math.max(most, t.peak_memory_bytes), 0);

// Each gives [name, text] for a run, and then the text to compare if that is another.
const GROUPS = [
  ["Parameters", ({ summary }) => flattened(summary.params)],
  ["Last values", ({ summary }) =>
    Object.entries(summary.metrics ?? {}).map(([name, value]) => [name, brief(value), exact(value)])],
  ["Run", ({ summary }) => [
    ["created", time(summary.created_ms)],
    ["time", duration(elapsed(summary))],
    ["attempts", exact(summary.attempts)],
    ["peak memory of a task", size(peakMemory(summary))],
    ["cause", summary.cause?.message ?? NONE],
    ...flattened(summary.git, "git."),
  ]],
  ["Job", ({ job }) => settingsOf(job)],
  ["Environment", ({ summary }) => flattened(summary.environment)],
];

function groupRows([title, read], runs, everything) {
  const values = runs.map((run) => new Map(read(run).map(([name, ...texts]) => [name, texts])));
  const rows = [...new Set(values.flatMap((map) => [...map.keys()]))].flatMap((name) => {
    const differs = new Set(values.map((map) => map.get(name)?.at(-1))).size > 1;
    const cell = (map) => h("td", { title: map.get(name)?.[1] }, map.get(name)?.[0] ?? NONE);
    return differs || everything
      ? [h("tr", { class: differs && everything && "differs" }, h("th", {}, name), values.map(cell))]
      : [];
  });
  const head = h("tr", { class: "group" }, h("th", { colspan: runs.length + 1 }, title));
  return rows.length > 0 && [head, rows];
}

function comparison(runs, everything) {
  const head = ({ summary: run }, i) => h("th", {},
    h("a", { class: "run-name clip", href: runLink(run.id) }, swatch(color(i)), run.name),
    h("div", { class: "run-id" }, run.id));
  const status = h("tr", {}, h("th", {}, "status"), runs.map((run) => h("td", {}, badge(run.summary.status))));
  return h("table", { class: "compared" },
    h("thead", {}, h("tr", {}, h("td"), runs.map(head))),
    h("tbody", {}, status, GROUPS.map((group) => groupRows(group, runs, everything))));
}

/** Runs of one name are told apart by the parameters that differ, or else by the end of their ids. */
function labelsOf(runs) {
  const summaries = runs.map((run) => run.summary);
  const differs = ([name, value]) => summaries.some(({ params }) => params?.[name] !== value);
  const ways = [
    ({ name }) => name,
    ({ params }) => Object.entries(params ?? {}).filter(differs).slice(0, 2)
      .map(([name, value]) => `${name}=${brief(value)}`).join(" "),
    ({ name, id }) => `${name} …${id.slice(-6)}`,
  ].map((way) => summaries.map(way));
  return ways.find((labels) => new Set(labels.filter(Boolean)).size === runs.length) ?? ways.at(-1);
}

/** For each metric, the line of each run's first process that reports it. */
function chartsOf(runs, axis) {
  const labels = labelsOf(runs);
  const names = [...new Set(runs.flatMap(({ plots }) => plots.map((plot) => plot.name)))];
  return names.sort(naturally).map((title) => {
    const lines = runs.map(({ plots }) => inOrder(plots.find((p) => p.name === title)?.lines ?? [])[0]);
    const byStep = axis === "step" && hasSteps(lines.filter(Boolean));
    const series = runs.flatMap(({ summary }, i) => lines[i]
      ? seriesOf(lines[i], summary, byStep, { label: labels[i], color: color(i) }) : []);
    return { title, x: xAxis(byStep), y: { unit: "number" }, series };
  });
}

export function compareView(query, signal) {
  announce("Compare");
  const ids = (query.runs ?? "").split(",").filter(Boolean);
  if (ids.length < 2 || ids.length > MOST_COMPARED)
    return empty(`Choose from 2 to ${MOST_COMPARED} runs`, "Tick them in ", h("a", { href: "#/" }, "the list"), ".");
  const [grid, sheet] = [chartGrid(), h("div", { class: "scroll" })];
  let [runs, axis, everything] = [[], "step", false];

  function draw() {
    grid.show(chartsOf(runs, axis));
    refill(sheet, comparison(runs, everything));
  }

  async function load(id, i) {
    if (runs[i] && !isLive(runs[i].summary)) return runs[i];
    return { ...(await get(runPath(id), signal)), ...(await get(runPath(id, "metrics"), signal)) };
  }

  const trouble = repeat(signal, 3000, async () => {
    runs = await Promise.all(ids.map(load));
    draw();
    return runs.some(({ summary }) => isLive(summary));
  });
  const rows = [[false, "Differences"], [true, "Everything"]];
  return h("div", { class: "stack" },
    h("div", { class: "heading" }, h("h1", {}, `${ids.length} runs compared`),
      choice("Horizontal axis", AXES, axis, (chosen) => ((axis = chosen), draw()))),
    trouble, grid.element,
    h("section", { class: "card" },
      h("header", {}, h("h2", {}, "Side by side"),
        h("div", { class: "push" }, choice("Rows", rows, everything, (chosen) => ((everything = chosen), draw())))),
      sheet));
}
