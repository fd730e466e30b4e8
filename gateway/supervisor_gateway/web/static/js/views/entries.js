// The things in a session's timeline.

import { h } from "../dom.js";
import { clipped, count, joined, printed, shellLine } from "../format.js";
import { badge, chevron, command, linkTo } from "./parts.js";

const GIST_CHARS = 200;
const FILES_SHOWN = 50;
const CHANGE_MARKS = { added: "A", modified: "M", deleted: "D" };
const DIFF_TONES = { "+": "good", "-": "bad", "@": "live" };

const VIEWS = {
  text: (text) => h("p.words", null, clipped(text.trim())),
  reasoning: (text) => card(["Reasoning"], block(text)),
  diagnostic: (text) => card(["Its process printed"], block(printed(text))),
  notice: (text) => h("p.words.muted", null, clipped(text)),
  claim: claimView,
  effect: effectView,
  approval: approvalView,
  delegation: delegationView,
};

export const itemView = ({ key, kind, value }) => h("div.item", { key, "data-kind": kind }, VIEWS[kind](value));

// Its status has no colour, because it is only the agent's word.
function claimView(claim) {
  const status = h("span.tag.end", null, `claims ${claim.status}`);
  const head = [h("strong", null, claim.title), status, gist(claim.arguments)];
  return card(head, argumentsView(claim.arguments), claim.output && labelled("output", block(printed(claim.output))));
}

function effectView(effect) {
  const exit = effect.exit_code !== null && h("span.muted", null, `exit ${effect.exit_code}`);
  const head = [h("strong", null, effect.tool), exit, badge(effect.status), gist(effect.arguments)];
  return [
    card(head, argumentsView(effect.arguments), effect.result && labelled("result", block(printed(effect.result)))),
    effect.status === "outcome_unknown" && commandOn("effect", "show", effect.effect_id),
  ];
}

function approvalView(approval) {
  const isPending = approval.status === "pending";
  const by = approval.answered_by && h("span.muted", null, `by ${approval.answered_by}`);
  const head = h("summary", null, chevron(), h("strong", null, "Approval"), by, badge(approval.status));
  return [
    h("details.card", { open: isPending ? "" : null }, head, diffView(approval.summary)),
    isPending && ["allow", "deny"].map((answer) => commandOn("approval", answer, approval.approval_id)),
  ];
}

function delegationView({ child_session: child, parent_session: parent, goal, status, summary }) {
  return card(
    [h("strong", null, "Child"), badge(status), gist(goal)],
    labelled("goal", block(goal)),
    summary && labelled("the child says", block(summary)),
    child && h("a", { href: linkTo({ task: parent, lane: child, session: child }) }, `Open ${child}`),
  );
}

export function gitView({ in_repository, error, changes, commits, truncated }) {
  if (error || !in_repository) return h("p.muted", null, error ? `No Git evidence: ${error}` : "No Git evidence.");
  const files = changes.length ? `${count(changes.length, "file")}${truncated ? " or more" : ""}` : "no file";
  const lines = [
    ...changes.slice(0, FILES_SHOWN).map(({ kind, path }) => `${CHANGE_MARKS[kind]} ${path}`),
    ...(changes.length > FILES_SHOWN ? ["…"] : []),
    ...commits.map(({ id, subject }) => `${id.slice(0, 8)} ${subject}`),
  ];
  const total = joined(`${files} changed`, commits.length && count(commits.length, "commit"));
  const head = h("p", null, h("strong", null, "Git:"), ` ${total}`);
  return h("div.card.git", null, head, lines.length > 0 && block(lines.join("\n")));
}

const card = (head, ...body) => h("details.card", null, h("summary", null, chevron(), head), body);

const block = (text) => h("pre", null, clipped(text));

const labelled = (label, content) => h("div", null, h("span.tag", null, label), content);

const commandOn = (noun, verb, id) => command(shellLine("agent-supervisor", noun, verb, id.slice(0, 8)));

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// Arguments are an object unless the model got them wrong.
const namedArguments = (value) => (value?.constructor === Object ? Object.entries(value) : [["arguments", value]]);

const argumentsView = (value) => namedArguments(value).map(([name, each]) => labelled(name, block(asText(each))));

function gist(value) {
  const text = asText(value?.command ?? value?.path ?? namedArguments(value)[0]?.[1] ?? "");
  return text && h("code.gist", null, text.slice(0, GIST_CHARS));
}

export function diffView(text) {
  if (!text.includes("\n+++ ")) return block(text);
  const line = (each) => h("span", { "data-tone": DIFF_TONES[each[0]] }, `${each}\n`);
  return h("pre.diff", null, clipped(text).split("\n").map(line));
}
