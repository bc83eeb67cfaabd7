// When each task ran, in each attempt; or for a sweep, each trial.
import { follow, runPath } from "./api.js";
import { h, refill } from "./dom.js";
import { count, duration, isLive } from "./format.js";
import { linear, UNITS } from "./scale.js";
import { moreButton, runLink } from "./widgets.js";

const FIRST_ROWS = 16;

// A row is {name, spans}. A span is {from, to, status, title, href}; one without a status is a wait.

function taskRows(run, attempts) {
  const spans = (name, slot) => ({ attempt, opened_ms, closed_ms, tasks: { [slot]: task } }) => {
    const wait = { from: opened_ms, to: task?.started_ms ?? closed_ms };
    return !task ? [wait] : [wait, {
      from: task.started_ms, to: task.ended_ms ?? closed_ms, status: task.status,
      title: `${name}, attempt ${attempt}`, href: runLink(run.id, "logs", { attempt, process: name }),
    }];
  };
  return run.tasks.map(({ name }, slot) => ({ name, spans: attempts.flatMap(spans(name, slot)) }));
}

/** Each trial goes in the first row that is free when it starts. */
function trialRows(run, trials) {
  const rows = [];
  const own = trials.filter((trial) => trial.started_ms >= run.created_ms);
  for (const { trial, status, started_ms, ended_ms } of own.sort((a, b) => a.started_ms - b.started_ms)) {
    let row = rows.find(({ spans }) => (spans.at(-1).to ?? Infinity) <= started_ms);
    if (!row) rows.push((row = { name: rows.length ? "" : "trials", spans: [] }));
    const title = `trial-${trial}`;
    const href = runLink(run.id, "logs", { process: title });
    row.spans.push({ from: started_ms, to: ended_ms, status, title, href });
  }
  return rows;
}

/** Those that went wrong are never the ones left out. */
function chooseRows(rows, most) {
  const wentWrong = ({ spans }) => spans.some(({ status }) => status === "failed" || status === "lost");
  const chosen = new Set([...rows.filter(wentWrong), ...rows]);
  const kept = new Set([...chosen].slice(0, most));
  return rows.filter((row) => kept.has(row));
}

function draw(run, attempts, rows) {
  const [began, ended] = [attempts[0].opened_ms, run.ended_ms ?? Date.now()];
  const scale = linear(0, Math.max(ended - began, 1), UNITS.time, Math.max(innerWidth / 130, 3));
  const percent = (ms) => 100 * Math.min(Math.max(scale.at(ms - began), 0), 1);
  const over = (from, to) =>
    ({ left: `${percent(from)}%`, width: `${percent(to ?? ended) - percent(from)}%` });
  // What the events leave open ends as the run does.
  const settled = (status) => (status === "running" && !isLive(run) ? run.status : status);
  const line = (label, items) => [h("span", {}, label), h("div", { class: "track" }, items)];

  const heading = (one) => {
    const words = `attempt ${one.attempt}${one.cause ? `: ${one.cause}` : ""}`;
    const style = over(one.opened_ms, one.closed_ms);
    return h("div", { class: "attempt", "data-status": settled(one.status), title: words, style }, words);
  };
  const bar = ({ from, to, status, title, href }) => status
    ? h("a", { class: "span", "data-status": settled(status), href, style: over(from, to),
        title: `${title}: ${settled(status)}, ${duration(Math.max((to ?? ended) - from, 0))}` })
    : h("div", { class: "span waiting", title: "getting ready", style: over(from, to) });
  const statuses = new Set(rows.flatMap(({ spans }) => spans.map(({ status }) => settled(status))));
  return [
    h("header", {}, h("h2", {}, "Timeline"), h("span", { class: "push" }),
      [...statuses].filter(Boolean).sort().map((status) =>
        h("span", { class: "key", "data-status": status }, status))),
    h("div", { class: "body timeline" },
      line("", attempts.map(heading)),
      rows.map(({ name, spans }) => line(name, spans.map(bar))),
      line("", scale.marks.map(([ms, words]) => scale.at(ms) < 0.98 &&
        h("span", { class: "moment", style: { left: `${percent(began + ms)}%` } }, words)))),
  ];
}

/** `update` is to be called when the summary has changed, and with a sweep's trials when they have. */
export function timelineSection(current, signal) {
  const element = h("section", { class: "card", "aria-label": "Timeline" });
  let [attempts, trials, most] = [[], [], FIRST_ROWS];

  function update(fresh = trials) {
    trials = fresh;
    const run = current();
    const rows = run.sweep ? trialRows(run, trials) : taskRows(run, attempts);
    refill(element, attempts.length > 0 && [
      draw(run, attempts, chooseRows(rows, most)),
      rows.length > most &&
        moreButton(`Show more of ${count(rows.length, "row")}`, () => ((most *= 4), update())),
    ]);
  }
  const show = (answer) => (({ attempts } = answer), update());
  const trouble = follow(runPath(current().id, "timeline"), signal, () => isLive(current()), show);
  return { elements: [trouble, element], update };
}
