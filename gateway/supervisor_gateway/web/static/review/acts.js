// @ts-check
// What a person can do to jobs. Each act names the commit that is on screen, and has an id that makes it happen once.

import { count } from "../js/format.js";
import { Refusal, failureOf, newId, post } from "./api.js";
import { clearDraft, draftOf, editDraft, forgetViewed, replyText } from "./drafts.js";
import { refreshList } from "./follow.js";
import { mention } from "./names.js";
import { redraw, state, toast } from "./state.js";

// What the page says while each is under way, and afterwards.
const WORDS = {
  reply: ["Sending", "Sent your reply to"],
  allow: ["Allowing", "Allowed the request of"],
  deny: ["Denying", "Denied the request of"],
  merge: ["Merging", "Merged"],
  pr: ["Pushing", "Pushed"],
  rebase: ["Queuing a rebase", "Queued a rebase of"],
  prove: ["Queuing the trials", "Queued the trials of"],
  resume: ["Resuming", "Resumed"],
  cancel: ["Cancelling", "Cancelled"],
  discard: ["Discarding", "Discarded"],
};
// For a job that has none, as in a conflict. An act that named nothing would be done wherever the job had got to.
const NO_COMMIT = "0".repeat(40);
const UNHEARD = "Lost the server, so this may or may not have been done. Trying again will not do it twice.";

/** @param {string} jobId */
const reviewOf = (jobId) => state.reviews.find((review) => review.job?.job_id === jobId);

/** @param {Row} job */
export const commitOnScreen = (job) => (reviewOf(job.job_id)?.diff ?? job.git).commit ?? NO_COMMIT;

/** @param {Row} job */
export const isBusy = (job) => state.acting.has(job.job_id) || (job.merge !== null && job.merge.state !== "failed");

/**
 * Sends an act, and keeps its progress and any failure under `key`. `onDone` is given the answer.
 * @template T
 * @param {{key: string, doing: string, route: string, body: object, requestId?: string}} act
 * @param {(answer: T) => void} onDone
 * @returns {Promise<"done" | "refused" | "unheard" | "busy">}
 */
export async function perform(act, onDone) {
  const { key, doing, route, body, requestId = newId() } = act;
  if (state.acting.has(key)) return "busy";
  state.acting.set(key, doing);
  state.failures.delete(key);
  redraw();
  refreshList();
  try {
    onDone(await post(route, { ...body, request_id: requestId }));
    return "done";
  } catch (error) {
    const isRefused = error instanceof Refusal;
    // The server remembers a final refusal too, so a second try after one needs a new id.
    const isFinal = isRefused && error.isFinal;
    const retry = () => perform({ ...act, requestId: isFinal ? newId() : requestId }, onDone);
    state.failures.set(key, { ...(isRefused ? failureOf(error) : { error: UNHEARD }), retry });
    return isFinal ? "refused" : "unheard";
  } finally {
    state.acting.delete(key);
    redraw();
    refreshList();
  }
}

/**
 * @param {Row} job
 * @param {keyof typeof WORDS} name
 * @param {object} [body]
 * @param {{requestId?: string, onDone?: () => void}} [options]
 */
export async function actOn(job, name, body = {}, { requestId, onDone } = {}) {
  const { job_id: id } = job;
  const [doing, done] = WORDS[name];
  const act = {
    key: id,
    doing,
    route: `jobs/${id}/${name}`,
    body: { commit: commitOnScreen(job), ...body },
    requestId,
  };
  const outcome = await perform(act, (/** @type {Job} */ after) => {
    reviewOf(id)?.take(after, { byOwnAct: true });
    state.rows = state.rows?.flatMap((row) => (row.job_id !== id ? [row] : after.discarded ? [] : [after])) ?? null;
    if (name === "merge" || name === "discard") forgetViewed(id);
    onDone?.();
    toast(`${done} ${mention(job)}.`);
  });
  if ((outcome === "refused" || outcome === "unheard") && !reviewOf(id)) toast(`${doing} ${mention(job)} failed.`, id);
  return outcome;
}

/** The draft is kept until the server has it. @param {Job} job */
export async function sendReply(job) {
  const id = job.job_id;
  const text = replyText(job);
  if (!text) return;
  const { requestId } = draftOf(id);
  const onDone = () => draftOf(id).requestId === requestId && clearDraft(id);
  const outcome = await actOn(job, "reply", { text }, { requestId, onDone });
  // The draft needs a new id after a refusal, and a second try must send it as it then is.
  if (outcome === "refused") editDraft(id, {});
  const failure = state.failures.get(id);
  if (failure) failure.retry = () => sendReply(reviewOf(id)?.job ?? job);
}

/** @param {Row[]} jobs */
export function mergeProven(jobs) {
  const commits = Object.fromEntries(jobs.map((job) => [job.job_id, job.git.commit]));
  for (const job of jobs) state.failures.delete(job.job_id);
  const act = { key: "list", doing: "Merging what is proven", route: "merge-proven", body: { commits } };
  return perform(act, (/** @type {{job_id: string, name: string, not_merged: string | null}[]} */ results) => {
    const left = results.filter((each) => each.not_merged);
    const merged = `Merged ${results.length - left.length} of ${count(results.length, "job")}.`;
    if (left.length === 0) return toast(merged);
    const reasons = left.map((each) => {
      const job = state.rows?.find((row) => row.job_id === each.job_id);
      return `${job ? mention(job) : each.name}: ${each.not_merged?.split("\n")[0]}`;
    });
    state.failures.set("list", { error: [merged, ...reasons].join("\n") });
  });
}

export function resumeStopped() {
  const act = { key: "list", doing: "Resuming", route: "resume-stopped", body: {} };
  return perform(act, (/** @type {Row[]} */ jobs) => toast(`Resumed ${count(jobs.length, "job")}.`));
}
