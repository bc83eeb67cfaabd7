// The list of runs.
import { get, latest, repeat, withQuery } from "./api.js";
import { MOST_COMPARED } from "./compare.js";
import { fill, h, refill } from "./dom.js";
import { brief, count, duration, elapsed, exact, time } from "./format.js";
import {
  announce, badge, chips, choice, empty, runLink, searchBox, soft, table,
} from "./widgets.js";

const PAGE = 50;
const METRIC_COLUMNS = 3;
const STATUSES = [["", "All"], ["running", "Running"], ["succeeded", "Succeeded"], ["failed", "Failed"]];
const NEWEST = "-created";

/** A word such as loss<0.1 is a condition, as for `howdah ls`. Others are searched for. */
const isCondition = (word) => /^[\w./-]+!?[<>=~]=?[^=]/.test(word);

/** The ticked runs outlast a visit to one of them. */
const chosen = new Set();

/** The metrics that most rows have, after any that the list is sorted by. */
function metricNames(runs, sortedBy) {
  const tally = new Map(sortedBy.startsWith("metrics.") ? [[sortedBy.slice(8), Infinity]] : []);
  for (const name of runs.flatMap((run) => Object.keys(run.metrics)))
    tally.set(name, (tally.get(name) ?? 0) + 1);
  const kept = [...tally].sort((a, b) => b[1] - a[1]).slice(0, METRIC_COLUMNS);
  return kept.map(([name]) => name).sort();
}

function columnsFor(runs, sortedBy, tick) {
  const box = ({ id }) => h("input", { type: "checkbox", "aria-label": `Compare ${id}`,
    checked: chosen.has(id) && "", onchange: ({ target }) => tick(id, target.checked) });
  const name = (run) => [
    h("a", { class: "run-name clip", href: runLink(run.id), title: run.name },
      run.name, run.sweep && h("span", { class: "tag" }, "sweep")),
    h("div", { class: "run-id" }, run.id),
  ];
  const about = ({ params, sweep, cause }) => [
    h("div", { class: "clip" }, chips({ ...params, ...sweep?.best?.params })),
    cause && h("div", { class: "clip why", title: cause }, cause),
  ];
  return [
    { class: "narrow", cell: box },
    { title: "Run", key: "name", cell: name },
    { title: "Status", key: "status", cell: (run) => badge(run.status) },
    { title: "Created", key: "created", cell: (run) => time(run.created_ms) },
    { title: "Time", key: "duration", class: "number", cell: (run) => duration(elapsed(run)) },
    { title: "On", key: "engine", cell: (run) => [run.engine, run.tasks > 1 && soft(` ×${run.tasks}`)] },
    ...metricNames(runs, sortedBy).map((title) => ({ title, key: `metrics.${title}`, class: "number",
      cell: ({ metrics }) => Object.hasOwn(metrics, title) &&
        h("div", { class: "clip value", title: exact(metrics[title]) }, brief(metrics[title])) })),
    { title: "Parameters and cause", class: "wide", cell: about },
  ];
}

function dockContent(clear) {
  const href = withQuery("#/compare", { runs: [...chosen].join(",") });
  return [
    `${count(chosen.size, "run")} chosen`,
    h("button", { type: "button", class: "quiet", onclick: clear }, "Clear"),
    chosen.size < 2 ? soft("Tick another to compare")
      : chosen.size > MOST_COMPARED ? soft(`At most ${MOST_COMPARED} can be compared`)
      : h("a", { class: "button primary", href }, "Compare"),
  ];
}

export function runsView(query, signal) {
  announce();
  let state = { q: "", status: "", sort: NEWEST, offset: 0, ...query };
  const nextSignal = latest(signal);
  const [about, trouble, pager] = [soft(), h("div"), h("div", { class: "row" })];
  const list = h("section", { class: "card" });
  const dock = h("div", { class: "dock row" });

  function drawDock() {
    dock.hidden = !chosen.size;
    fill(dock, dockContent(() => {
      chosen.clear();
      for (const box of list.querySelectorAll("input")) box.checked = false;
      drawDock();
    }));
  }
  const tick = (id, on) => (on ? chosen.add(id) : chosen.delete(id), drawDock());

  function draw({ runs, matched, stores }) {
    const order = { key: state.sort.replace(/^-/, ""), descending: state.sort.startsWith("-") };
    const reorder = ({ key, descending }) => change({ sort: (descending ? "-" : "") + key });
    const offset = Number(state.offset);
    const turn = (words, to, disabled) =>
      h("button", { type: "button", disabled, onclick: () => change({ offset: to }) }, words);
    refill(about, `${count(matched, "run")} in ${stores.join(" and ")}`);
    refill(list,
      runs.length ? table(columnsFor(runs, order.key, tick), runs, order, reorder)
      : state.q || state.status || offset ? empty("No run matches", "Try fewer words, or another status.")
      : empty("No runs yet", "Start one with ", h("code", {}, "howdah run train.py"), "."));
    refill(pager, (matched > PAGE || offset > 0) && [
      soft(`${offset + 1} to ${offset + runs.length} of ${matched.toLocaleString("en")}`),
      h("span", { class: "push" }),
      turn("Previous", Math.max(offset - PAGE, 0), offset === 0),
      turn("Next", offset + PAGE, offset + PAGE >= matched),
    ]);
  }

  function load() {
    const words = state.q.split(/\s+/).filter(Boolean);
    const sort = state.sort === NEWEST ? null : state.sort;
    const path = withQuery("runs", {
      search: words.filter((word) => !isCondition(word)).join(" "),
      where: [...words.filter(isCondition), state.status && `status=${state.status}`].join(" ").trim(),
      sort, offset: state.offset, limit: PAGE,
    });
    history.replaceState(null, "", withQuery("#/", { ...state, sort, offset: state.offset || null }));
    const wanted = nextSignal();
    fill(trouble, repeat(wanted, 3000, async () => (draw(await get(path, wanted)), true)));
  }

  function change(changes) {
    state = { ...state, offset: 0, ...changes };
    load();
  }

  const placeholder = "Search names, causes and parameters, or filter as in loss<0.1";
  drawDock();
  load();
  return [
    h("div", { class: "stack" },
      h("div", { class: "row baseline" }, h("h1", {}, "Runs"), about),
      h("div", { class: "row" },
        searchBox({ class: "search", value: state.q, placeholder, "aria-label": "Search" }, (q) => change({ q })),
        choice("Status", STATUSES, state.status, (status) => change({ status }))),
      trouble, list, pager),
    dock,
  ];
}
