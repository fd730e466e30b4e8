// @ts-check
// What a job is waiting for from the person: an answer, an approval, or a look at new work.

import { h } from "../../js/dom.js";
import { actOn, isBusy } from "../acts.js";
import { draftOf, editDraft } from "../drafts.js";
import { state } from "../state.js";
import { replyForm } from "./comments.js";
import { actButton, short } from "./parts.js";

/** @import { Review } from "../review.js" */

/** @type {Record<string, string>} */
const DIFF_TONES = { "+": "good", "-": "bad", "@": "live" };

/** @param {Review} review @param {Job} job */
export function movedView(review, job) {
  if (!review.hasMoved) return null;
  const seen = review.diff?.commit ?? "";
  /** @param {string} label @param {string} since */
  function showing(label, since) {
    const onclick = () => {
      state.failures.delete(job.job_id);
      review.showDiff(since);
    };
    return h("button.button", { onclick }, label);
  }
  const canCompare = review.earlierCommits.some(({ commit }) => commit === seen);
  const words = `This job has moved${seen ? ` from ${short(seen)}` : ""} since you opened it. The diff below is the old one, and acts on it are refused.`;
  return h(
    "div.notice",
    { key: "moved", role: "alert", "data-tone": "warn" },
    h("p", null, words),
    h("div.buttons", null, showing("Show the new work", ""), canCompare && showing("Show only what changed", seen)),
  );
}

/** @param {Review} review @param {Job} job */
export function questionView(review, job) {
  const { answers } = draftOf(job.job_id);
  const questions = job.questions.map(({ text, options }) => {
    const choices = options.map((option) => {
      const isChosen = answers[text] === option;
      const onclick = () => editDraft(job.job_id, { answers: { ...answers, [text]: isChosen ? "" : option } });
      return h("button.button.option", { "aria-pressed": isChosen, onclick }, option);
    });
    return h(
      "div.question",
      null,
      h("p.words", null, text),
      h("div.buttons", { role: "group", "aria-label": text }, choices),
    );
  });
  // It asked in its own words, and not through a tool. The question is usually its last paragraph.
  const lastWords = h(
    "p.words",
    null,
    job.claim
      ?.trim()
      .split(/\n\s*\n/)
      .at(-1),
  );
  return h(
    "section.notice",
    { key: "question", "data-tone": "ask", "aria-label": "Question" },
    h("h2", null, "The agent asks"),
    questions.length > 0 ? questions : lastWords,
    replyForm(review, job),
  );
}

/** Whole, however long it is. @param {Job} job */
export function approvalViews(job) {
  return job.approvals.map(({ approval_id, tool, summary, directory }) => {
    const isDiff = summary.includes("\n+++ ");
    const lines = isDiff
      ? summary.split("\n").map((line) => h("span", { "data-tone": DIFF_TONES[line[0]] }, `${line}\n`))
      : summary;
    const isOff = isBusy(job);
    return h(
      "section.notice",
      { key: approval_id, "data-tone": "ask", "aria-label": "Approval" },
      h("h2", null, "The agent asks to use ", h("code.inline", null, tool), directory && ` in ${directory}`),
      h("pre.approval.diff", null, lines),
      h(
        "div.buttons",
        null,
        actButton("Allow once", () => actOn(job, "allow", { approval_id }), { look: "primary", isOff }),
        actButton("Deny", () => actOn(job, "deny", { approval_id }), { isOff }),
      ),
    );
  });
}
