// A run's logs. Only a window of one log is ever fetched or held, however large it is.
import { ask, follow, latest, repeat, runPath, withQuery } from "./api.js";
import { fill, h, refill } from "./dom.js";
import { isLive, naturally, size } from "./format.js";
import { render } from "./terminal.js";
import { choice, empty, moreButton, runLink, soft } from "./widgets.js";

const PIECE = 64 << 10;
const MOST_HELD = 4 * PIECE;
const NEWLINE = 10;

function joined(first, second) {
  const bytes = new Uint8Array(first.length + second.length);
  bytes.set(first);
  bytes.set(second, first.length);
  return bytes;
}

/** Without the parts of lines that the window's edges cut, unless those are all that there is. */
function decode(bytes, cutBefore, cutAfter) {
  if (cutBefore && bytes.indexOf(NEWLINE) < bytes.length / 2) bytes = bytes.subarray(bytes.indexOf(NEWLINE) + 1);
  if (cutAfter && bytes.lastIndexOf(NEWLINE) > bytes.length / 2) bytes = bytes.subarray(0, bytes.lastIndexOf(NEWLINE));
  // As a stream, so that half of a character at the end waits for its other half.
  return new TextDecoder().decode(bytes, { stream: true });
}

function reader(path, log, current, signal) {
  let [start, bytes, total] = [0, new Uint8Array(), 0];
  const end = () => start + bytes.length;
  const nextSignal = latest(signal);
  const [text, place, trouble] = [h("pre"), soft(), h("div")];
  const earlier = moreButton("Earlier", () => act(goBack));
  const later = moreButton("Later", () => act(goOn));
  const view = h("div", { class: "log", tabindex: 0 }, earlier, text, later);
  const slider = h("input", { type: "range", max: 1000, "aria-label": "Position",
    onchange: () => act(jump(slider.value < 1000 ? Math.floor((slider.value / 1000) * total) : null)) });
  const button = (words, offset) => h("button", { type: "button", onclick: () => act(jump(offset)) }, words);

  /** With no offset, the log's end. */
  async function read(offset, length, wanted) {
    const reply = await ask(withQuery(path, { ...log, offset, length }), wanted);
    total = Number(reply.headers.get("Howdah-Size"));
    return [Number(reply.headers.get("Howdah-Offset")), new Uint8Array(await reply.arrayBuffer())];
  }

  function drawPlace() {
    earlier.hidden = start === 0;
    later.hidden = end() >= total;
    slider.hidden = total <= PIECE;
    slider.value = later.hidden ? 1000 : (1000 * start) / total;
    fill(place, bytes.length < total ? `${size(bytes.length)} of ${size(total)}` : size(total));
  }

  function draw() {
    fill(text, render(decode(bytes, start > 0, end() < total)));
    drawPlace();
  }

  const jump = (offset) => async (wanted) => {
    [start, bytes] = await read(offset, PIECE, wanted);
    draw();
    view.scrollTop = offset == null ? view.scrollHeight : 0;
  };

  async function goBack(wanted) {
    const [from, piece] = await read(Math.max(start - PIECE, 0), Math.min(start, PIECE), wanted);
    bytes = bytes.subarray(0, MOST_HELD - piece.length);
    draw();
    const below = view.scrollHeight - view.scrollTop;
    [start, bytes] = [from, joined(piece, bytes)];
    draw();
    view.scrollTop = view.scrollHeight - below;
  }

  function append(piece) {
    const dropped = Math.max(bytes.length + piece.length - MOST_HELD, 0);
    [start, bytes] = [start + dropped, bytes.subarray(dropped)];
    if (dropped) draw();
    const above = text.offsetHeight;
    bytes = joined(bytes, piece);
    draw();
    return above;
  }

  async function goOn(wanted) {
    const [, piece] = await read(end(), PIECE, wanted);
    view.scrollTop = append(piece) - view.clientHeight / 2;
  }

  const isAtBottom = () => view.scrollHeight - view.scrollTop - view.clientHeight < 60;
  const isSelecting = () => !getSelection().isCollapsed && text.contains(getSelection().anchorNode);

  /** Keeps to the end of a growing log, unless the user is reading some other part. */
  async function keepUp(wanted) {
    const wasAtEnd = end() >= total;
    const [, piece] = await read(end(), wasAtEnd ? PIECE : 0, wanted);
    if (!wasAtEnd || !piece.length || !isAtBottom() || isSelecting()) return drawPlace();
    if (end() + piece.length < total) return jump(null)(wanted);
    append(piece);
    view.scrollTop = view.scrollHeight;
  }

  /** Does what the user asked for, and then follows the log. */
  function act(first) {
    const wanted = nextSignal();
    let step = first;
    fill(trouble, repeat(wanted, 700, async () => {
      const live = isLive(current());
      await step(wanted);
      step = keepUp;
      return live;
    }));
  }

  drawPlace();
  act(jump(null));
  return { controls: [place, slider, button("Start", 0), button("End", null)], body: [trouble, view] };
}

const select = (label, values, chosen, words, choose) =>
  h("select", { "aria-label": label, onchange: ({ target }) => choose(target.value) },
    values.map((value) => h("option", { value, selected: value === chosen }, words(value))));

const isWithin = (process, task) => process === task || process.startsWith(`${task}.`);

export function logsTab(current, query, signal) {
  const { id, cause, attempts } = current();
  const attempt = Number(query.attempt ?? Math.max(attempts - 1, 0));
  const [pickers, controls, body] = [h("div", { class: "row" }), h("div", { class: "row push" }), h("div")];
  const nextSignal = latest(signal);
  let { process = cause?.attempt === attempt ? cause.process : null, stream } = query;
  let [logs, open] = [[], null];

  function pick(changes) {
    ({ process, stream } = { process, stream, ...changes });
    history.replaceState(null, "", runLink(id, "logs", { attempt, process, stream }));
    update();
  }

  function choose() {
    const own = logs.filter((log) => isWithin(log.process, process ?? logs[0].process));
    const wanted = stream ?? (own[0] && own[0].process === cause?.process ? "stderr" : "stdout");
    return own.find((log) => log.stream === wanted) ?? own[0];
  }

  function update() {
    // Once open, a log stays so, whichever others appear.
    const log = choose();
    if (log) ({ process, stream } = log);
    const processes = [...new Set([...logs.map((one) => one.process), process ?? []].flat())].sort(naturally);
    const streams = logs.filter((one) => one.process === process).map((one) => [one.stream, one.stream]);
    const every = Array.from({ length: current().attempts }, (_, index) => index);
    refill(pickers,
      every.length > 1 && select("Attempt", every, attempt, (n) => `Attempt ${n}`,
        (n) => (location.hash = runLink(id, "logs", { attempt: n, process }))),
      processes.length > 0 && select("Process", processes, process, String, (name) => pick({ process: name })),
      log && choice("Stream", streams.reverse(), stream, (name) => pick({ stream: name })));
    const name = log ? `${process}.${stream}` : null;
    if (name && name === open) return;
    open = name;
    const wanted = nextSignal();
    const shown = name && reader(runPath(id, "log"), { attempt, name }, current, wanted);
    fill(controls, shown?.controls);
    fill(body, shown?.body ?? empty(isLive(current()) ? "No output yet" : "No output",
      `${process ?? "The run"} has written nothing in attempt ${attempt}.`));
  }

  const path = withQuery(runPath(id, "logs"), { attempt });
  const trouble = follow(path, signal, () => isLive(current()), (answer) => {
    logs = answer.logs.sort((a, b) => naturally(a.process, b.process));
    update();
  });
  return {
    elements: [trouble, h("section", { class: "card" }, h("header", {}, pickers, controls), body)],
    update: () => open && update(),
  };
}
