// @ts-check
// One job: the task and the agent's claim beside the evidence, then the diff, the reply and the attempts.

import { h } from "../../js/dom.js";
import { age, clock, count, joined } from "../../js/format.js";
import { changesView } from "../diff/files.js";
import { projectName } from "../groups.js";
import { heading } from "../names.js";
import { linkTo } from "../route.js";
import { state } from "../state.js";
import { attemptsView } from "./attempts.js";
import { jobButtons } from "./buttons.js";
import { replyForm } from "./comments.js";
import { evidenceView } from "./evidence.js";
import { markdownView } from "./markdown.js";
import { approvalViews, movedView, questionView } from "./needs.js";
import { jobFailureView } from "./outcomes.js";
import { cost, spinner, standing, withCode } from "./parts.js";

/** @import { Review } from "../review.js" */

/** The job before or after this one in the list. @param {1 | -1} step */
export function adjacentJob(step) {
  const position = state.order.indexOf(state.reviews[0]?.job?.job_id ?? "");
  return position < 0 ? undefined : state.order[position + step];
}

export const backLink = () =>
  h("a.button", { key: "back", href: linkTo(state.listRoute), title: "All jobs ( u )" }, "← Jobs");

/** @param {Review | undefined} review */
export function waitingView(review) {
  const words = review?.fault ? h("span", null, withCode(review.fault)) : [spinner(), "Loading"];
  return h("div.empty", { key: "waiting" }, words, review?.fault && backLink());
}

/** @param {Review} review */
export function jobView(review) {
  const { job } = review;
  if (!job) return waitingView(review);
  const isAsking = job.need === "answer";
  const isLive = job.status === "running" || job.need === "approval";
  const reply = !isAsking && job.acts.includes("reply") && replyView(review, job);
  return h(
    "div.job-page",
    { key: job.job_id },
    headView(review, job),
    h(
      "div.job-body",
      null,
      summaryView(job),
      approvalViews(job),
      isAsking && questionView(review, job),
      h(
        "div.claim-and-evidence",
        { key: "sides" },
        h("div.stack", null, taskView(job), claimView(review, job)),
        evidencePanel(review, job),
      ),
      isLive && attemptsView(review, job),
      changesView(review, job),
      reply,
      !isLive && attemptsView(review, job),
    ),
  );
}

/**
 * It stays at the top of the screen, and so does the outcome of what was done from it.
 * @param {Review} review
 * @param {Job} job
 */
function headView(review, job) {
  const position = state.order.indexOf(job.job_id);
  /** @param {1 | -1} step @param {string} label @param {string} title */
  function stepping(step, label, title) {
    const other = adjacentJob(step);
    return h(
      "a.button",
      {
        href: other && linkTo({ job: other }),
        "aria-disabled": !other,
        "aria-label": title,
        title: `${title} ( ${step > 0 ? "]" : "["} )`,
      },
      label,
    );
  }
  const steps = position >= 0 && [
    stepping(-1, "‹", "Previous job"),
    h("span.age", null, `${position + 1} of ${state.order.length}`),
    stepping(1, "›", "Next job"),
  ];
  return h(
    "header.job-head",
    null,
    h(
      "div.job-bar",
      { key: "bar" },
      backLink(),
      h("div.job-title", null, h("h1", { tabindex: -1 }, heading(job)), standing(job)),
      h("div.buttons.acts", null, jobButtons(job)),
      h("nav.steps", { "aria-label": "Other jobs" }, steps),
    ),
    jobFailureView(job),
    movedView(review, job),
  );
}

/** @param {Job} job */
function summaryView(job) {
  const facts = joined(
    projectName(job.project),
    job.branch ? `${job.branch} → ${job.target ?? "no target"}` : "in place",
    job.cluster && job.host && `on ${job.host}`,
    job.model ? `${job.agent} (${job.model})` : job.agent,
    job.sandbox && "in a sandbox",
    count(job.attempts, "attempt"),
    cost(job),
    job.running_ms > 0 && age(job.running_ms / 1000),
  );
  const until = job.paused_until_ms && ` It goes on at ${clock(job.paused_until_ms)}.`;
  const compare = h(
    "a.plain",
    { href: linkTo({ compare: job.job_id }) },
    `Ranks ${job.rank} of ${job.candidates.length + 1} candidates. Compare them`,
  );
  return h(
    "div.summary",
    { key: "summary" },
    h("p.words.reason", null, withCode(job.reason), until || ""),
    h("p.muted", { title: job.project }, facts, job.candidates.length > 0 && compare),
    (job.issue || job.pull_request) && h("p.muted.forge-links", null, forgeLinks(job)),
    job.publish_problem && h("p.words", null, "The forge lacks its work. ", withCode(job.publish_problem)),
  );
}

/** @param {Job} job */
function forgeLinks({ issue, pull_request: pull }) {
  /** A forge gave the address, so it may be of any kind. @param {string} url @param {string} label */
  const link = (url, label) =>
    h("a.plain", { href: /^https?:\/\//.test(url) && url, target: "_blank", rel: "noreferrer" }, label);
  const state = pull?.state === "open" && pull.draft ? "draft" : pull?.state;
  const behind = pull?.state === "open" && !pull.has_latest_work ? ", without the latest work" : "";
  return [
    issue && link(issue.url, `Issue #${issue.number}`),
    pull && link(pull.url, `Pull request #${pull.number} (${state}${behind})`),
  ];
}

/** @param {string} title @param {string} note @param {unknown} body */
export function panel(title, note, body) {
  const header = h("header", null, h("h2", null, title), h("span.muted", null, note));
  return h("section.panel", { key: title, "aria-label": title }, header, h("div.panel-body", null, body));
}

/** As it was typed. Markdown would turn __init__.py into something else. @param {Job} job */
export const taskView = (job) => panel("Task", "", h("p.words.task-text", null, job.prompt.trim()));

/** @param {Review} review @param {Job} job */
export function claimView(review, job) {
  const { saying } = review.timeline;
  const current = review.turns.findLast((turn) => turn.number)?.attempt;
  if (current?.status === "running" && saying?.attemptId === current.attempt_id) {
    return panel(
      "The agent says",
      "now",
      h("div.now", { "data-running": true }, h("p.words", null, saying.value.trim())),
    );
  }
  return panel(
    "The agent says",
    "its own account, not evidence",
    job.claim ? markdownView(job.claim_markdown) : h("p.muted", null, "Nothing yet."),
  );
}

/** @param {Review} review @param {Job} job */
export const evidencePanel = (review, job) => panel("The supervisor saw", "", evidenceView(review, job));

/** @param {Review} review @param {Job} job */
function replyView(review, job) {
  const hint = h("span.muted", null, "Choose a line's number to comment on it.");
  const header = h("header.section-head", null, h("h2", null, "Reply"), hint);
  return h("section", { key: "reply", "aria-label": "Reply" }, header, replyForm(review, job));
}
