// Asks the server. Every call takes the signal of the view that wants the answer.
import { fill, h } from "./dom.js";

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const runPath = (id, part) => `runs/${encodeURIComponent(id)}${part ? `/${part}` : ""}`;

export async function ask(path, signal) {
  const reply = await fetch(`api/${path}`, { signal }).catch((error) => {
    throw signal.aborted ? error : new Error("The server does not answer. Is howdah ui running?");
  });
  if (reply.ok) return reply;
  throw Object.assign(new Error((await reply.text()).trim()), { final: reply.status < 500 });
}

export const get = async (path, signal) => (await ask(path, signal)).json();

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Calls `step` until it returns false or the signal aborts, pausing for longer where the store is
 * slow, and while the tab is hidden. Returns an element that shows a slow first step, and the last
 * step's error.
 */
export function repeat(signal, pauseMs, step) {
  const trouble = h("div");
  const slow = setTimeout(() => fill(trouble, h("p", { class: "empty" }, "Loading…")), 500);
  (async () => {
    for (let again = true; again && !signal.aborted; ) {
      const began = performance.now();
      try {
        again = await step();
        fill(trouble);
      } catch (error) {
        if (signal.aborted) return;
        fill(trouble, h("p", { class: "problem", role: "alert" }, error.message));
        again = !error.final;
      }
      clearTimeout(slow);
      await sleep(Math.min(Math.max(pauseMs, 4 * (performance.now() - began)), 60000));
      while (document.hidden && !signal.aborted) await sleep(500);
    }
  })();
  return trouble;
}

/** Gives `show` each new answer for as long as `isLive()`, and once more after that. */
export function follow(path, signal, isLive, show) {
  let last;
  return repeat(signal, 2000, async () => {
    const live = isLive();
    const text = await (await ask(path, signal)).text();
    if (text !== last) show(JSON.parse(text));
    last = text;
    return live;
  });
}

/** Returns a function that gives a new signal, and aborts the one that it gave before. */
export function latest(parent) {
  let current;
  parent?.addEventListener("abort", () => current?.abort());
  return () => {
    current?.abort();
    current = new AbortController();
    if (parent?.aborted) current.abort();
    return current.signal;
  };
}
