// Why a run did not succeed.
import { h } from "./dom.js";
import { count } from "./format.js";
import { runLink, soft } from "./widgets.js";

const MOST_STACKS = 3;

const lines = (list) => list?.length > 0 && h("pre", { class: "lines" }, list.join("\n"));

const stack = (group) => [
  h("p", {}, `${count(group.count, "stack")}: `, soft(group.members.slice(0, 8).join(", "))),
  lines(group.frames ?? [group.problem]),
];

export function causeCard(run) {
  const { cause } = run;
  if (!cause) return run.diagnostics && h("p", { class: "note" }, run.diagnostics);
  const where = [cause.host && `on ${cause.host}`, run.attempts > 1 && `in attempt ${cause.attempt}`];
  const href = runLink(run.id, "logs", { attempt: cause.attempt, process: cause.process });
  const details = [
    lines(cause.lines),
    cause.also?.map((other) =>
      h("p", {}, soft("Also, too close in time to tell which was first: "), other.message)),
    cause.stacks?.slice(0, MOST_STACKS).map(stack),
    cause.hint && h("p", {}, h("strong", {}, "Hint: "), cause.hint),
  ].flat().filter(Boolean);
  return h("section", { class: "card cause", "data-status": run.status, "aria-label": "Cause" },
    h("header", {},
      h("h2", {}, cause.message),
      soft(where.filter(Boolean).join(", ")),
      h("a", { class: "push", href }, "Open the log")),
    details.length > 0 && h("div", { class: "body stack" }, details));
}
