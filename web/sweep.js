// A sweep's trials.
import { follow, runPath } from "./api.js";
import { chartGrid, color } from "./chart.js";
import { fill, h } from "./dom.js";
import { brief, count, duration, elapsed, exact, isLive, naturally } from "./format.js";
import { badge, card, chips, facts, localTable, runLink, soft, sortedBy } from "./widgets.js";

const LOOKS = [["pruned", color(7)], ["stopped", color(6)], ["running", color(4)], ["succeeded", color(0)], ["best", color(2)]];

const hasValue = (trial) => typeof trial.value === "number";

/** Whether the values cover so many powers of ten that most would crowd one end of a plain axis. */
function suitsLog(values) {
  const sorted = [...values].sort((a, b) => a - b);
  const [low, middle, high] = [sorted[0], sorted[sorted.length >> 1], sorted.at(-1)];
  return low > 0 && high / low >= 30 && middle < high / 4;
}

function dots(trials, best, x) {
  const kind = (trial) => (trial.trial === best?.trial ? "best" : trial.status);
  return LOOKS.map(([label, color]) => ({
    label, color, dots: true,
    points: trials.filter((t) => kind(t) === label).map((t) => [x(t), t.value, `trial ${t.trial}`]),
  })).filter(({ points }) => points.length);
}

function bestSoFar(trials, maximize) {
  const points = [];
  for (const { trial, value } of trials.filter(({ status }) => status === "succeeded")) {
    const before = points.at(-1)?.[1] ?? value;
    points.push([trial, before], [trial, (maximize ? Math.max : Math.min)(before, value)]);
  }
  return { label: "best so far", color: color(1), points };
}

function againstParameter(name, all, { metric, best }, y) {
  const trials = all.filter((trial) => Object.hasOwn(trial.params, name));
  const values = trials.map((trial) => trial.params[name]);
  const numeric = values.every((value) => typeof value === "number");
  const few = new Set(values).size <= 5;
  const names = (!numeric || few) &&
    [...new Set(numeric ? [...values].sort((a, b) => a - b).map(exact) : values.map(exact).sort(naturally))];
  const unit = values.every(Number.isInteger) ? "whole" : "number";
  const x = names ? { name, names } : { name, unit, log: suitsLog(values) };
  const place = ({ params }) => (names ? names.indexOf(exact(params[name])) : params[name]);
  return { title: `${metric} against ${name}`, x, y, series: dots(trials, best, place) };
}

const columnsFor = (id, names, { metric }, withCause) => [
  { title: "Trial", key: "trial", value: (t) => t.trial,
    cell: (t) => h("a", { href: runLink(id, "logs", { process: `trial-${t.trial}` }) }, `trial-${t.trial}`) },
  { title: "Status", key: "status", value: (t) => t.status, cell: (t) => badge(t.status) },
  metric && { title: metric, key: "value", class: "number", value: (t) => (hasValue(t) ? t.value : null),
    cell: (t) => h("strong", { title: exact(t.value) }, brief(t.value)) },
  ...names.map((name) => ({ title: name, key: `params.${name}`, class: "number",
    value: (t) => t.params[name], cell: (t) => brief(t.params[name]) })),
  { title: "Time", key: "time", class: "number", value: elapsed, cell: (t) => duration(elapsed(t)) },
  withCause && { title: "Cause", class: "wide",
    cell: ({ cause }) => cause && h("span", { class: "soft", title: cause.message }, cause.message) },
].filter(Boolean);

function outcome({ metric, method, direction, best }, trials) {
  const tally = (status) => trials.filter((trial) => trial.status === status).length || null;
  return card("Sweep", h("div", { class: "body stack" },
    facts([
      [`Best ${metric}`, best && brief(best.value)], ["Best trial", best?.trial], ["Method", method],
      ["Goal", { min: "lowest", max: "highest" }[direction]], ["Trials", trials.length], ["Running", tally("running")],
      ["Pruned", tally("pruned")], ["Failed", tally("failed")],
    ]),
    best && h("div", { class: "row" }, h("span", { class: "chips" }, chips(best.params)), h("code", { class: "soft" }, best.dir))));
}

/** `onTrials` gets each new list of the trials, the best first. */
export function sweepSection(current, signal, onTrials) {
  const maximize = current().sweep.direction === "max";
  const [top, progress, grid] = [h("div"), chartGrid(), chartGrid()];
  const list = localTable("trial", { key: "value", descending: maximize });

  function show({ sweep, trials }) {
    const names = [...new Set(trials.flatMap((trial) => Object.keys(trial.params)))];
    const valued = trials.filter(hasValue).sort((a, b) => a.trial - b.trial);
    const y = { unit: "number", log: valued.length > 0 && suitsLog(valued.map((t) => t.value)) };
    const unvalued = trials.length - valued.length;
    fill(top, outcome(sweep, trials));
    progress.show(valued.length ? [{
      title: `${sweep.metric} by trial`, x: { unit: "whole", name: "trial" }, y,
      series: [bestSoFar(valued, maximize), ...dots(valued, sweep.best, (t) => t.trial)],
      note: unvalued > 0 && `${count(unvalued, "trial")} without a value`,
    }] : []);
    grid.show(valued.length ? names.map((name) => againstParameter(name, valued, sweep, y)) : []);
    list.show(columnsFor(current().id, names, sweep, trials.some((trial) => trial.cause)), trials);
    onTrials(sortedBy(trials, (trial) => trial.value, maximize));
  }
  const trouble = follow(runPath(current().id, "trials"), signal, () => isLive(current()), show);
  return { plots: [trouble, top, progress.element, grid.element], table: card("Trials", list.element) };
}
