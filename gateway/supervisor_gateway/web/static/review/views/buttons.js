// @ts-check
// The buttons for what can be done to one job.

import { actOn, commitOnScreen, isBusy, sendReply } from "../acts.js";
import { draftOf, writtenComments } from "../drafts.js";
import { sendLabel } from "./comments.js";
import { confirmCancel, confirmDiscard, confirmPullRequest, confirmRiskyMerge } from "./dialogs.js";
import { progressOf, progressView } from "./outcomes.js";
import { actButton } from "./parts.js";
import { openResume } from "./resume.js";
import { openSquash, squashAndMerge } from "./squash.js";

/** @param {Job} job */
export function mergeButtons(job) {
  const id = `merge-${job.job_id}`;
  const isOff = isBusy(job);
  if (job.acts.includes("merge") && job.proof.grade !== "suspect") {
    const title = `Into ${job.target}${job.check.command ? ", if the check passes on the merged tree" : ""}`;
    const look = job.proof.grade === "proven" ? "good" : "primary";
    const merge = () => (job.squash ? squashAndMerge(job, commitOnScreen(job)) : actOn(job, "merge"));
    const more = { id: `squash-${job.job_id}`, isOff, title: "Read and edit the commit's message first" };
    return [
      actButton(job.squash ? "Squash and merge" : "Merge", merge, { id, isOff, title, look }),
      actButton(job.squash ? "Message…" : "Squash…", () => openSquash(job), more),
    ];
  }
  const canMerge = job.acts.includes("merge") || job.acts.includes("force_merge");
  return canMerge && actButton("Merge anyway…", () => confirmRiskyMerge(job), { id, isOff });
}

/** An update leaves it a draft or not, as it is. @param {Job} job */
const publish = (job) =>
  job.pull_request ? actOn(job, "pr", { draft: job.pull_request.draft }) : confirmPullRequest(job);

/** @param {Job} job */
export function jobButtons(job) {
  const progress = progressOf(job);
  /**
   * @param {ActName} act
   * @param {string} label
   * @param {() => unknown} run
   * @param {{look?: string, title?: string}} [more]
   */
  const button = (act, label, run, more) =>
    job.acts.includes(act) &&
    actButton(label, run, { id: act === "reply" ? "send" : act, isOff: isBusy(job), ...more });
  const hasComments = writtenComments(draftOf(job.job_id)).length > 0;
  const wantsResume = job.action?.verb.startsWith("resume");
  return [
    progress && progressView(progress),
    hasComments && button("reply", sendLabel(job), () => sendReply(job), { look: "primary" }),
    mergeButtons(job),
    button("pr", job.pull_request ? "Update pull request" : "Pull request…", () => publish(job), {
      title: `Push ${job.branch} to the forge, with the evidence`,
    }),
    button("prove", "Prove", () => actOn(job, "prove"), { title: "Run the trials on this work. No agent is woken." }),
    button("resume", "Resume…", () => openResume(job), { look: wantsResume ? "primary" : "" }),
    button("rebase", "Rebase", () => actOn(job, "rebase"), { title: `Bring ${job.target} in, and check again` }),
    !job.acts.includes("discard") && button("cancel", "Cancel…", () => confirmCancel(job)),
    button("discard", "Discard…", () => confirmDiscard(job)),
  ];
}
