// @ts-check
// A job's attempts, the supervisor's own commands and its decisions, oldest first. It grows while the job runs.

import { h } from "../../js/dom.js";
import { age, clock, count, joined, shellLine, usage } from "../../js/format.js";
import { gitView, itemView } from "../../js/views/entries.js";
import { badge as attemptBadge, command } from "../../js/views/parts.js";
import { redraw } from "../state.js";
import { badge, folding, spinner, withCode } from "./parts.js";

/** @import { Review } from "../review.js" */

const STEPS_AT_FIRST = 12;

/** @param {Review} review @param {Job} job */
export function attemptsView(review, job) {
  const events = [
    ...review.turns.map((turn) => ({ at: turn.attempt.started_ms, turn, milestone: null })),
    ...job.timeline.map((milestone) => ({ at: milestone.at_ms, turn: null, milestone })),
  ].sort((a, b) => a.at - b.at);

  /** The supervisor's commands in a row are one entry. @type {(Turn | Turn[] | Milestone)[]} */
  const entries = [];
  for (const { turn, milestone } of events) {
    const last = entries.at(-1);
    if (!turn) entries.push(milestone);
    else if (turn.number) entries.push(turn);
    else if (Array.isArray(last)) last.push(turn);
    else entries.push([turn]);
  }
  const views = entries.map((entry) => {
    if (Array.isArray(entry)) return commandsView(review, entry);
    return "attempt" in entry ? attemptView(review, entry) : milestoneView(entry);
  });
  const byHand = job.resume_command ?? (job.worktree && shellLine("cd", job.worktree));
  const header = h(
    "header.section-head",
    null,
    h("h2", null, "Attempts"),
    byHand && h("span.end", null, command(byHand)),
  );
  const body = h("div.body.timeline", null, views.length > 0 ? views : h("p.muted", null, "None yet."));
  return h("section", { key: "attempts", "aria-label": "Attempts" }, header, body);
}

/** @param {Milestone} milestone */
function milestoneView({ at_ms, status, reason }) {
  const word = badge(status === "running" ? "sent back" : status);
  return h(
    "div.milestone",
    { key: `${at_ms} ${status}` },
    word,
    h("p.words", null, withCode(reason)),
    h("span.age.end", null, clock(at_ms)),
  );
}

/** @param {Review} review @param {Turn[]} turns */
function commandsView(review, turns) {
  const { attempt } = turns[0];
  const isRunning = turns.some((turn) => turn.attempt.status === "running");
  const summary = [
    h("span", null, `The supervisor ${isRunning ? "is running" : "ran"} ${count(turns.length, "command")}`),
    isRunning && spinner(),
    h("span.age.end", null, clock(attempt.started_ms)),
  ];
  const items = () => turns.flatMap((turn) => turn.steps.flatMap((step) => step.seen)).map(itemView);
  return folding(review, { key: attempt.attempt_id, selector: "details.attempt.own" }, summary, () =>
    h("div.commands-run", null, items()),
  );
}

/** @param {Review} review @param {Turn} turn */
function attemptView(review, { attempt, number, inputs, steps }) {
  const key = attempt.attempt_id;
  const took = attempt.ended_ms && age((attempt.ended_ms - attempt.started_ms) / 1000);
  const summary = [
    h("strong", null, `Attempt ${number}`),
    attemptBadge(attempt.status),
    h("span.age.end", null, joined(took, usage(attempt.usage), clock(attempt.started_ms))),
  ];
  // One that was open while it ran stays open.
  if (attempt.status === "running" && !review.opened.has(key)) review.opened.set(key, true);

  const hidden = review.opened.get(`all of ${key}`) ? 0 : Math.max(steps.length - STEPS_AT_FIRST, 0);
  const showAll = () => {
    review.opened.set(`all of ${key}`, true);
    redraw();
  };
  const ending = [attempt.error && h("p.error", null, attempt.error), attempt.ended_ms > 0 && gitView(attempt.git)];
  return folding(review, { key, selector: "details.attempt" }, summary, () => [
    inputs.map(({ role, text }) =>
      h(
        "div.input",
        null,
        h("span.tag", null, role === "supervisor" ? "Supervisor" : "Prompt"),
        h("p.words", null, text),
      ),
    ),
    h("div.step.sides", { key: "sides" }, h("h4", null, "The agent says"), h("h4", null, "The supervisor saw")),
    hidden > 0 && h("button.plain", { key: "earlier", onclick: showAll }, `Show ${count(hidden, "earlier step")}`),
    steps
      .slice(hidden)
      .map(({ said, seen }, position) => stepView(hidden + position, said.map(itemView), seen.map(seenView))),
    ending.some(Boolean) && stepView("ending", [], ending),
  ]);
}

/** @param {string | number} key @param {unknown[]} said @param {unknown[]} seen */
const stepView = (key, said, seen) => h("div.step", { key }, h("div.said", null, said), h("div.seen", null, seen));

/**
 * The dashboard's view of these two has commands to copy and links of its own.
 * @param {Turn["steps"][number]["seen"][number]} item
 */
function seenView(item) {
  const { key, kind, value } = item;
  if (kind === "approval" && value.status === "pending")
    return h("p.muted", { key }, "It waits for your approval, above.");
  return itemView(kind === "delegation" ? { ...item, value: { ...value, child_session: "" } } : item);
}
