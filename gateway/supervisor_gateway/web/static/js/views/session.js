// A session, opened: what its agent is saying now, then each attempt with claims and evidence side by side.

import { h } from "../dom.js";
import { age, clipped, clock, joined, serverLine, usage } from "../format.js";
import { gitView, itemView } from "./entries.js";
import { badge, chevron, command, facts } from "./parts.js";

const NOW_CHARS = 1200;
export const NEEDS_TOKEN = 401;
export const ATTEMPTS_AT_ONCE = 10;

export function sessionView({ session, timeline, sessionTrouble, attemptsShown }, update) {
  if (sessionTrouble?.status === NEEDS_TOKEN) {
    const why = "Prompts, arguments and answers are shown only in a browser that was opened with:";
    return h("div.empty", null, h("p", null, why), command(serverLine("view")));
  }
  if (sessionTrouble?.lost === false) return h("p.empty", null, sessionTrouble.message);
  if (!session) return h("p.empty", null, "Loading…");
  const { turns, job } = timeline;
  const more = { onclick: () => update({ attemptsShown: attemptsShown + ATTEMPTS_AT_ONCE }) };
  return [
    job && h("p.words.job", { key: "job" }, badge(job.status), " ", clipped(job.reason)),
    facts({
      Agent: joined(session.agent.name, session.agent.version),
      Model: session.manifest.engine.model,
      Tier: session.tier,
      Authority: session.manifest.authority,
      Used: usage(session.usage),
      Root: session.manifest.root,
    }),
    nowView(turns.findLast((turn) => turn.number)?.attempt, timeline.saying),
    h("h3", { key: "timeline" }, "Timeline, newest first"),
    turns.slice(-attemptsShown).reverse().map(attemptView),
    turns.length > attemptsShown && h("button.plain", more, `Show earlier (${turns.length - attemptsShown})`),
  ];
}

function nowView(attempt, saying) {
  const isRunning = attempt?.status === "running";
  const words = saying && (!isRunning || saying.attemptId === attempt.attempt_id) ? saying.value : "";
  const shown = words.length > NOW_CHARS ? `…${words.slice(-NOW_CHARS)}` : words;
  return h(
    "div",
    { key: "now" },
    h("h3", null, isRunning ? "Saying now" : "Last said"),
    h("div.now", { "data-running": isRunning }, h("p.words", null, shown.trim() || "Nothing yet.")),
  );
}

function attemptView({ attempt, number, inputs, steps }) {
  const took = attempt.ended_ms && age((attempt.ended_ms - attempt.started_ms) / 1000);
  const summary = h(
    "summary",
    null,
    chevron(),
    h("strong", null, number ? `Attempt ${number}` : "Run by the supervisor"),
    // A check completes whether or not it passes.
    (number || attempt.status !== "completed") && badge(attempt.status),
    h("span.age.end", null, joined(clock(attempt.started_ms), took, usage(attempt.usage))),
  );
  return h(
    "details.attempt",
    { key: attempt.attempt_id, open: "" },
    summary,
    inputs.map(inputView),
    h("div.step.sides", { key: "sides" }, h("h4", null, "The agent says"), h("h4", null, "The supervisor saw")),
    withEnding(steps, attempt),
  );
}

function inputView({ role, text }) {
  const from = role === "supervisor" ? "Supervisor" : "Prompt";
  return h("div.input", null, h("span.tag", null, from), h("p.words", null, clipped(text)));
}

/** How it ended, and what Git shows, go beside the agent's last words. */
function withEnding(steps, attempt) {
  const error = attempt.error && h("p.error", null, attempt.error);
  const ending = [error, attempt.ended_ms > 0 && !attempt.is_own_command && gitView(attempt.git)].filter(Boolean);
  const needsOwnStep = ending.length > 0 && (!steps.length || steps.at(-1).seen.length > 0);
  const all = needsOwnStep ? [...steps, { said: [], seen: [] }] : steps;
  return all.map(({ said, seen }, index) => {
    const hasClaims = said.some((item) => item.kind === "claim");
    const unseen = hasClaims && h("p.muted", { key: "unseen" }, "No receipt: this agent runs its own tools.");
    return h(
      "div.step",
      { key: index },
      h("div.said", null, said.map(itemView)),
      h("div.seen", null, seen.map(itemView), unseen, index === all.length - 1 && ending),
    );
  });
}
