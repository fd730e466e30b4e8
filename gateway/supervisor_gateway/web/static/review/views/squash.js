// @ts-check
// Landing a job as one commit, with a message that the person has read and may edit.

import { h } from "../../js/dom.js";
import { actOn, commitOnScreen } from "../acts.js";
import { store, stored } from "../drafts.js";
import { mention } from "../names.js";
import { update } from "../state.js";
import { closeDialog, dialogView, field } from "./dialogs.js";

/** An edit is a draft too. It is dropped if the job comes to propose another message. @param {Job} job */
function editedMessage(job) {
  const draft = stored(keyOf(job), { proposed: "", message: "" });
  return draft.proposed === job.squash_message ? draft.message : null;
}

/** @param {Job} job */
const keyOf = (job) => `message:${job.job_id}`;

/** @param {Job} job @param {string | null} commit */
export function squashAndMerge(job, commit) {
  const body = { commit, squash: true, message: editedMessage(job) };
  return actOn(job, "merge", body, { onDone: () => store(keyOf(job), null) });
}

/** @param {Job} job */
export function openSquash(job) {
  const commit = commitOnScreen(job);
  /** @param {Event & {target: HTMLTextAreaElement}} event */
  const oninput = ({ target }) => store(keyOf(job), { proposed: job.squash_message, message: target.value });
  const onSubmit = () => {
    closeDialog();
    squashAndMerge(job, commit);
  };
  const keepCommits = () => {
    closeDialog();
    actOn(job, "merge", { commit, squash: false });
  };

  function view() {
    const message = editedMessage(job) ?? job.squash_message ?? "";
    return dialogView(
      {
        title: `Squash ${mention(job)} into ${job.target}`,
        submit: "Squash and merge",
        isOff: !message.trim(),
        onSubmit,
      },
      field(
        "Commit message",
        h("textarea.mono.message", { value: message, oninput }),
        "The evidence is added to it as trailers.",
      ),
      job.squash &&
        h("p", null, h("button.plain", { type: "button", onclick: keepCommits }, "Merge without squashing")),
    );
  }
  update({ dialog: view });
}
