// @ts-check
// The dialog's frame, and the dialogs that ask before something is landed unchecked or thrown away.

import { h } from "../../js/dom.js";
import { count } from "../../js/format.js";
import { actOn, commitOnScreen, mergeProven } from "../acts.js";
import { heading, mention } from "../names.js";
import { update } from "../state.js";
import { changeSize, isSubmitKey, short } from "./parts.js";

export const closeDialog = () => update({ dialog: null });

/**
 * @param {{title: string, submit?: string, look?: string, isOff?: boolean, onSubmit?: (fields: FormData) => void}} frame
 * @param {...unknown} body
 */
export function dialogView({ title, submit, look = "primary", isOff, onSubmit }, ...body) {
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  function onsubmit(event) {
    event.preventDefault();
    if (!isOff) onSubmit?.(new FormData(event.target));
  }
  /** @param {KeyboardEvent & {currentTarget: HTMLFormElement}} event */
  const onkeydown = (event) => isSubmitKey(event) && event.currentTarget.requestSubmit();
  const buttons = [
    h("button.button", { type: "button", onclick: closeDialog }, submit ? "Not now" : "Close"),
    submit && h("button.button", { type: "submit", "data-look": look, disabled: isOff ? "" : null }, submit),
  ];
  return h(
    "form",
    { key: title, onsubmit, onkeydown },
    h("h2", { id: "dialog-title" }, title),
    h("div.dialog-body", null, body),
    h("div.buttons", null, buttons),
  );
}

/** @param {string} label @param {unknown} control @param {string} [hint] */
export const field = (label, control, hint) =>
  h("label.field", { key: label }, h("span", null, label), control, hint && h("small.muted", null, hint));

/**
 * The job may move while the question is open, so the act names the commit that it was asked about.
 * @param {Row} job
 * @param {"merge" | "cancel" | "discard"} act
 * @param {{title: string, submit: string, words: string, body?: object}} question
 */
function confirm(job, act, { title, submit, words, body }) {
  const commit = commitOnScreen(job);
  const onSubmit = () => {
    closeDialog();
    actOn(job, act, { commit, ...body });
  };
  update({ dialog: () => dialogView({ title, submit, look: "danger", onSubmit }, h("p", null, words)) });
}

/** @param {Job} job */
export function confirmDiscard(job) {
  const at = job.git.commit ? ` at ${short(job.git.commit)},` : "";
  const words = job.branch
    ? `This removes its worktree and its branch,${at} with the changes to ${count(job.file_count, "file")}. It cannot be undone.`
    : "This takes it off the list. Your own checkout is not touched.";
  confirm(job, "discard", { title: `Discard ${mention(job)}?`, submit: "Discard", words });
}

/** @param {Row} job */
export function confirmCancel(job) {
  const words = "The agent is stopped. Its work so far stays on its branch, and you can resume it.";
  confirm(job, "cancel", { title: `Cancel ${mention(job)}?`, submit: "Cancel the job", words });
}

/** @param {Row} job */
export function confirmRiskyMerge(job) {
  const force = job.acts.includes("force_merge");
  const words = force
    ? `It is not verified, and no check will be run on what lands in ${job.target}. The record will say that you forced it.`
    : "There is evidence against it. The check will still be run on the merged tree.";
  confirm(job, "merge", { title: `Merge ${mention(job)} anyway?`, submit: "Merge anyway", words, body: { force } });
}

/** What is pushed cannot be taken back, so this asks first. @param {Job} job */
export function confirmPullRequest(job) {
  const commit = commitOnScreen(job);
  const onSubmit = (/** @type {FormData} */ fields) => {
    closeDialog();
    actOn(job, "pr", { commit, draft: fields.has("draft") });
  };
  const closing = job.issue ? ` Merging it closes issue #${job.issue.number}.` : "";
  const words = `This pushes ${job.branch} for ${job.target}, with the agent's summary and the evidence.${closing}`;
  const box = h("input", { type: "checkbox", name: "draft", checked: job.proof.grade === "proven" ? null : "" });
  const frame = { title: `Open a pull request for ${mention(job)}?`, submit: "Push and open", onSubmit };
  update({ dialog: () => dialogView(frame, h("p", null, words), h("label.tick", null, box, "As a draft")) });
}

/** @param {Row[]} jobs */
export function confirmMergeProven(jobs) {
  const onSubmit = () => {
    closeDialog();
    mergeProven(jobs);
  };
  const entry = (/** @type {Row} */ job) =>
    h(
      "li",
      null,
      h("span.name", null, heading(job)),
      h("span.muted", null, `into ${job.target}`),
      changeSize(null, job.git.insertions, job.git.deletions),
    );
  const frame = { title: `Merge ${count(jobs.length, "proven job")}?`, submit: "Merge them", onSubmit };
  const how =
    "One at a time, each only if its check passes on the merged tree. One that cannot be merged is left, and the rest go on.";
  update({ dialog: () => dialogView(frame, h("p", null, how), h("ul.chosen", null, jobs.map(entry))) });
}
