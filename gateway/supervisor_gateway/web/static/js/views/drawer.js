// A lane, opened: why it is in its state, what to run, and its history.

import { h } from "../dom.js";
import { age, clock, joined, onStateFile, place, printed, serverLine, shellLine } from "../format.js";
import { ICONS, standingOf } from "../states.js";
import { badge, command, facts, icon } from "./parts.js";
import { NEEDS_TOKEN, sessionView } from "./session.js";
import { troubleView } from "./status.js";
import { eventList, topicOf } from "./ticker.js";

export function drawerView(state, update, close) {
  const { task, lane, session } = state.opened;
  const run = state.history?.runs[0];
  const refusal = state.laneTrouble?.lost === false && !session && state.laneTrouble.message;
  const header = h(
    "header",
    null,
    h("h2", { id: "drawer-title" }, task ? place(task, lane) : session),
    run && badge(standingOf(run)),
    h("button.plain.end", { key: "close", "aria-label": "Close", onclick: close }, icon(ICONS.cross)),
  );
  const part = (key, content) => content && h("section", { key, "data-part": key }, content);
  const body = h(
    "div.body",
    { key: `${task} ${lane} ${session}`, tabindex: 0 },
    part("refusal", refusal && h("p.empty", null, refusal)),
    part("reason", run && [h("p.reason", null, run.reason), commands(state, run)]),
    part("session", session && sessionView(state, update)),
    part("output", run?.kind === "dispatch" && [h("h3", null, "Output"), outputView(state, run)]),
    part("run", run && [h("h3", null, "This run"), runFacts(run)]),
    part("history", run && historyView(state.history)),
  );
  return [header, troubleView(state), body];
}

function commands({ opened: { task, lane, session }, inbox }, run) {
  const isAboutIt = (item) => (item.session ? item.session === session : item.task === task && item.lane === lane);
  const choices = (item) => [item.next, item.kind === "approval" && item.other_next];
  const needed = (inbox ?? []).filter(isAboutIt).flatMap(choices);
  // Spelled as the inbox spells it, so that it is shown once.
  const tail = shellLine("switchboard", "tail", `--task=${task}`, `--lane=${lane}`);
  const lines = new Set([...needed, (run.log || run.session) && tail].filter(Boolean));
  return h("div.commands", null, [...lines].map(command));
}

function outputView({ output, outputTrouble }, run) {
  if (outputTrouble?.status === NEEDS_TOKEN) {
    return h("p.muted", null, "To see it, open this page with ", h("code", null, onStateFile(serverLine("view"))));
  }
  if (outputTrouble) return h("p.muted", null, outputTrouble.message);
  if (output?.run_id !== run.run_id) return h("p.muted", null, "Loading…");
  if (output.text === null) return h("p.muted", null, "Its output goes to no file. Dispatch it with --log or --detach.");
  const text = printed(output.text).trimEnd();
  return text ? h("div.now.output", { tabindex: 0 }, h("pre", null, text)) : h("p.muted", null, "It has printed nothing.");
}

function runFacts(run) {
  return facts({
    Program: run.program,
    Tier: run.tier,
    Started: clock(Date.parse(run.started)),
    // A job's run begins when it is queued, and goes on while it waits for a person.
    [run.kind === "job" ? "Queued, running or waiting for" : "Ran for"]: ranFor(run),
    "Silent for": run.activity_s !== null && age(run.activity_s),
    "Exit code": run.exit_code,
    Pid: run.pid,
    Wrapper: run.wrapper_pid,
    Phase: run.phase,
    "Last tool": run.last_tool,
    Channel: run.channel,
    Report: run.report,
    Log: run.log,
  });
}

const ranFor = (run) => age(run.age_s - (run.ended_s ?? 0));

function historyView({ runs, events }) {
  const earlier = (run) =>
    h(
      "li.run",
      { key: run.run_id },
      badge(standingOf(run)),
      h("span", null, run.reason),
      h("span.age", null, joined(clock(Date.parse(run.started)), ranFor(run))),
    );
  return [
    h("h3", null, "History"),
    eventList(events, (event) => topicOf(event) ?? event.detail),
    runs.length > 1 && [h("h3", null, "Earlier runs"), h("ol", null, runs.slice(1).map(earlier))],
  ];
}
