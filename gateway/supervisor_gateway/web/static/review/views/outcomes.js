// @ts-check
// An act that is under way, or that has failed, with its way out.

import { h } from "../../js/dom.js";
import { age } from "../../js/format.js";
import { actOn } from "../acts.js";
import { redraw, state } from "../state.js";
import { confirmDiscard } from "./dialogs.js";
import { actButton, outputView, spinner, withCode } from "./parts.js";
import { openSquash } from "./squash.js";

/** Empty if nothing is being done to it. @param {Row} job */
export function progressOf({ job_id, merge }) {
  if (merge?.state === "waiting") return "Waiting to merge";
  if (merge?.state === "running") return `Merging, ${age((Date.now() - merge.since_ms) / 1000)}`;
  return state.acting.get(job_id) ?? "";
}

/** @param {unknown} words */
export const progressView = (words) => h("span.progress", { key: "progress", role: "status" }, spinner(), words);

/**
 * The server keeps a merge's, so that is still here after a reload.
 * @param {Row} job
 * @returns {(Failure & {retry?: () => void}) | null}
 */
export function failureFor(job) {
  if (progressOf(job) || job.status === "merged") return null;
  return state.failures.get(job.job_id) ?? job.merge?.failure ?? null;
}

/** @param {Job} job */
export function jobFailureView(job) {
  const failure = failureFor(job);
  if (!failure) return null;
  const text = `${failure.error} Mend what it reports.\n\n${failure.output ?? ""}`;
  const ways = [
    failure.way_out === "reply" &&
      actButton("Send this to the agent", () => actOn(job, "reply", { text }), { look: "primary" }),
    failure.way_out === "message" && actButton("Edit the message…", () => openSquash(job), { look: "primary" }),
    failure.way_out === "rebase" &&
      actButton("Rebase and check again", () => actOn(job, "rebase"), { look: "primary" }),
    failure.way_out === "discard" && actButton("Discard…", () => confirmDiscard(job)),
  ];
  // The server's own note of a failed merge stays until the job changes.
  return failureView(job.merge?.failure ? "" : job.job_id, failure, ways);
}

/** @param {string} key @param {Failure & {retry?: () => void}} failure @param {unknown[]} [ways] */
export function failureView(key, { error, output, way_out, retry }, ways = []) {
  const dismiss = () => {
    state.failures.delete(key);
    redraw();
  };
  const canRetry = retry && (!way_out || way_out === "review");
  return h(
    "div.notice",
    { key: "failure", role: "alert", "data-tone": "bad" },
    h("p.words", null, withCode(error)),
    output && outputView(output),
    h(
      "div.buttons",
      null,
      ways,
      canRetry && actButton("Try again", retry),
      state.failures.has(key) && h("button.plain", { onclick: dismiss }, "Dismiss"),
    ),
  );
}
