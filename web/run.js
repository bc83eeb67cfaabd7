// One run: its heading, and the tab below that.
import { get, latest, repeat, runPath } from "./api.js";
import { causeCard } from "./cause.js";
import { detailsTab } from "./details.js";
import { fill, h, refill } from "./dom.js";
import { duration, elapsed, isLive, NONE, size, time } from "./format.js";
import { logsTab } from "./logs.js";
import { metricsSection, usageSection } from "./plots.js";
import { sweepSection } from "./sweep.js";
import { timelineSection } from "./timeline.js";
import { announce, badge, card, chips, empty, facts, localTable, runLink } from "./widgets.js";

const LEADING_TRIALS = 8;
const TABS = [["", "Overview"], ["logs", "Logs"], ["details", "Details"]];

const heading = (run) => [
  h("div", {},
    h("div", { class: "row" }, h("h1", {}, run.name), badge(run.status)),
    h("div", { class: "run-id" }, run.id)),
  facts([
    ["Created", time(run.created_ms)],
    ["Time", duration(elapsed(run))],
    ["Engine", run.engine],
    ["Framework", run.framework === "none" ? null : run.framework],
    ["Tasks", run.tasks.length],
    ["Attempts", run.attempts],
    ["Commit", run.git?.commit && `${run.git.commit.slice(0, 8)}${run.git.dirty ? " (dirty)" : ""}`],
  ]),
];

function taskColumns(run) {
  const column = (title, key, show = (value) => value ?? NONE, kind) =>
    ({ title, key, class: kind, value: (task) => task[key], cell: (task) => show(task[key]) });
  const logLink = (name) => run.sweep ? name : h("a", { href: runLink(run.id, "logs", { process: name }) }, name);
  const models = (gpus) => gpus?.map((gpu) => gpu.name ?? gpu.id).join(", ") ?? NONE;
  return [
    column("Task", "name", logLink),
    column("Status", "status", badge),
    column("Kind", "kind"),
    column("Host", "host"),
    run.tasks.some((task) => task.gpus) && { title: "GPUs", cell: (task) => models(task.gpus) },
    column("Exit", "exit_status", undefined, "number"),
    column("Peak memory", "peak_memory_bytes", (bytes) => (bytes ? size(bytes) : NONE), "number"),
    column("CPU time", "cpu_ms", duration, "number"),
  ].filter(Boolean);
}

function overviewTab(current, signal) {
  const [cause, params, advice] = [h("div"), h("div", { class: "chips" }), h("div", { class: "stack" })];
  const [tasks, waiting] = [localTable("task"), empty("Waiting to start")];
  const taskCard = card("Tasks", tasks.element);
  const [timeline, metrics] = [timelineSection(current, signal), metricsSection(current, signal)];
  const sweep = current().sweep && sweepSection(current, signal, (trials) => {
    timeline.update(trials);
    metrics.open(trials.slice(0, LEADING_TRIALS).map(({ trial }) => `trial-${trial}`));
  });
  if (!sweep) metrics.open();

  function update() {
    const run = current();
    refill(cause, causeCard(run));
    refill(params, chips(run.params));
    refill(advice, run.advice.map((words) => h("p", { class: "note" }, words)));
    timeline.update();
    tasks.show(taskColumns(run), run.tasks);
    taskCard.hidden = !run.tasks.length;
    waiting.hidden = run.tasks.length > 0 || !isLive(run);
  }
  const elements = [
    cause, params, waiting, sweep?.plots, timeline.elements, metrics.elements, sweep?.table,
    usageSection(current, signal), advice, taskCard,
  ];
  return { elements, update };
}

export function runView(name, tab, query, signal) {
  const [head, tabs] = [h("div", { class: "heading" }), h("nav", { class: "tabs" })];
  const body = h("div", { class: "stack" });
  let run, shown;
  const current = () => run;
  const nextSignal = latest(signal);

  function open(job) {
    announce(run.name);
    fill(tabs, TABS.map(([part, words]) =>
      h("a", { href: runLink(run.id, part), "aria-current": part === tab && "page" }, words)));
    shown = tab === "logs" ? logsTab(current, query, nextSignal())
      : tab === "details" ? detailsTab(current, job)
      : overviewTab(current, nextSignal());
    fill(body, shown.elements);
  }

  announce(name);
  const trouble = repeat(signal, 1500, async () => {
    // By its id once that is known, since "last" moves on.
    const answer = await get(runPath(run?.id ?? name), signal);
    // A sweep's summary says that it is one only once it has begun.
    const hasChangedKind = !run?.sweep !== !answer.summary.sweep;
    run = { tasks: [], ...answer.summary, advice: answer.advice };
    refill(head, heading(run));
    if (!shown || hasChangedKind) open(answer.job);
    shown.update();
    return isLive(run);
  });
  return h("div", { class: "stack" }, trouble, head, tabs, body);
}
