// @ts-check
// Comments on lines, and the one reply that takes them all to the agent.

import { h } from "../../js/dom.js";
import { count } from "../../js/format.js";
import { isBusy, sendReply } from "../acts.js";
import { all, showInDiff } from "../diff/navigation.js";
import { draftOf, editDraft, keyOf, removeComment, replyText, saveComment, writtenComments } from "../drafts.js";
import { redrawInFull } from "../kept.js";
import { state } from "../state.js";
import { actButton, hasStopped, isSubmitKey } from "./parts.js";

/** @import { Review } from "../review.js" */
/** @typedef {Event & {target: HTMLTextAreaElement}} Typing */

/**
 * @param {Job} job
 * @param {import("../diff/diff.js").ChangedFile} file
 * @param {Side} side
 * @param {number} number
 */
export async function startComment(job, file, side, number) {
  const line = file.lineAt(side, number);
  if (!line || !job.acts.includes("reply")) return;
  const blank = { path: file.facts.path, side, line: number, quote: line.text, text: "" };
  const comment = draftOf(job.job_id).comments.find((each) => keyOf(each) === keyOf(blank)) ?? blank;
  saveComment(job.job_id, comment);
  await redrawInFull();
  all("textarea[data-comment]")
    .find(({ dataset }) => dataset.comment === job.job_id + keyOf(comment))
    ?.focus();
}

/** @param {string} jobId @param {LineComment} comment */
export function commentView(jobId, comment) {
  /**
   * Gives the focus back to the line.
   * @param {Event & {target: HTMLElement}} event
   * @param {boolean} shouldRemove
   */
  function leave({ target }, shouldRemove) {
    all(`[data-at="${comment.side} ${comment.line}"]`, target.closest(".file") ?? document)
      .at(-1)
      ?.focus();
    if (shouldRemove) removeComment(jobId, comment);
  }
  const box = h("textarea", {
    rows: 2,
    value: comment.text,
    placeholder: "What should the agent change here?",
    "aria-label": `Comment on line ${comment.line} of ${comment.path}`,
    "data-comment": jobId + keyOf(comment),
    oninput: (/** @type {Typing} */ { target }) => saveComment(jobId, { ...comment, text: target.value }),
    onkeydown: (/** @type {KeyboardEvent & Typing} */ event) => {
      if (event.key !== "Escape" && !isSubmitKey(event)) return;
      event.stopPropagation();
      leave(event, !comment.text.trim());
    },
  });
  const remove = h("button.plain", { onclick: (/** @type {Typing} */ event) => leave(event, true) }, "Delete");
  return h(
    "div.comment",
    null,
    box,
    h("footer", null, h("span.muted", null, "Kept as a draft until you send your reply."), remove),
  );
}

/** @param {Job} job */
export function sendLabel(job) {
  const comments = writtenComments(draftOf(job.job_id)).length;
  if (comments > 0) return `Send ${count(comments, "comment")}`;
  return job.need === "answer" ? "Send answer" : "Send reply";
}

/** @param {Review} review @param {Job} job */
export function replyForm(review, job) {
  const id = job.job_id;
  const draft = draftOf(id);
  const box = h("textarea", {
    key: "box",
    id: "reply",
    rows: 3,
    value: draft.text,
    readonly: state.acting.has(id) ? "" : null,
    placeholder: job.need === "answer" ? "Your answer" : "What should the agent do next?",
    "aria-label": job.need === "answer" ? "Your answer" : "Reply to the agent",
    oninput: (/** @type {Typing} */ { target }) => editDraft(id, { text: target.value }),
    onkeydown: (/** @type {KeyboardEvent} */ event) => isSubmitKey(event) && sendReply(job),
  });
  const when = hasStopped(job) ? "This sets the job going again." : "The agent gets it after its current attempt.";
  const send = actButton(sendLabel(job), () => sendReply(job), {
    look: "primary",
    isOff: isBusy(job) || !replyText(job),
    title: "Ctrl+Enter",
  });
  const comments = writtenComments(draft).map((comment) => pendingView(review, id, comment));
  return h(
    "div.reply",
    { key: "reply" },
    comments.length > 0 && h("ul.pending", { key: "pending" }, comments),
    box,
    h("footer", { key: "footer" }, h("span.muted", null, when), send),
  );
}

/**
 * Listed here too, since its line may be in a folded file, or gone.
 * @param {Review} review
 * @param {string} jobId
 * @param {LineComment} comment
 */
function pendingView(review, jobId, comment) {
  const { path, line, side, text } = comment;
  return h(
    "li",
    { key: keyOf(comment) },
    h("button.place", { onclick: () => showInDiff(review, path, line, side) }, `${path}:${line}`),
    h("span.words", null, text),
    h(
      "button.plain",
      { "aria-label": `Delete the comment on ${path}:${line}`, onclick: () => removeComment(jobId, comment) },
      "Delete",
    ),
  );
}
