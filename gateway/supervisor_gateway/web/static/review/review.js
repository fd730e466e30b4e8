// @ts-check
// One job on screen: its record, its log, and the diff that the person is reading.
//
// The record is always the newest. The diff is not swapped under a reader's eyes: if someone else moves a job that had
// stopped, the diff stays, every act goes on naming its commit, and so the kernel refuses them until the person has
// asked to see the new work.

import { Timeline } from "../js/timeline.js";
import { Diff } from "./diff/diff.js";
import { amendRoute } from "./route.js";
import { redraw, state } from "./state.js";

export class Review {
  /** @type {Job | null} */
  job = null;
  /** @type {Diff | null} */
  diff = null;
  /** Why the job cannot be read. */
  fault = "";
  timeline = new Timeline();
  /** Whether each folding part is open, where the person has chosen. @type {Map<string, boolean>} */
  opened = new Map();
  #expectsChange = true;
  /** @type {PromiseWithResolvers<void>} */
  #loading = Promise.withResolvers();
  /** Resolves once there is a diff to read. */
  firstDiff = this.#loading.promise;

  /** @param {string} id As the address has it, so perhaps a name. @param {string} since */
  constructor(id, since) {
    this.id = id;
    this.since = since;
  }

  get hasMoved() {
    const { job, diff } = this;
    return Boolean(job && diff && (job.tree !== diff.tree || job.git.commit !== diff.commit));
  }

  /** @param {Job} job @param {{byOwnAct?: boolean}} [how] */
  take(job, { byOwnAct = false } = {}) {
    // Answers can overtake one another.
    if (this.job && job.revision < this.job.revision) return;
    this.job = job;
    this.fault = "";
    this.#expectsChange ||= byOwnAct;
    const hasNothingToKeep = this.diff?.files?.length === 0;
    if (!this.diff || (this.hasMoved && (this.#expectsChange || hasNothingToKeep))) this.showDiff(this.since);
    if (job.settled) this.#expectsChange = false;
    redraw();
  }

  /** Of the job as it now is. @param {string} since An earlier commit, or nothing for all of the work. */
  showDiff(since) {
    if (since !== this.since && state.route.job) amendRoute({ since });
    this.since = since;
    if (this.job) this.diff = new Diff(this.job, since);
    this.diff?.loaded.then(this.#loading.resolve);
    redraw();
  }

  /** The commits that the job has gone on from, newest first, each with what was then decided. */
  get earlierCommits() {
    const { job } = this;
    const earlier = job?.timeline.filter(({ commit, attempts }) => commit && attempts && commit !== job.git.commit);
    return [...new Map(earlier?.map((each) => [each.commit, each])).values()].reverse();
  }

  /** @returns {Turn[]} */
  get turns() {
    return this.timeline.turns;
  }

  /** A job's record has only the end of a command's output, and its log has all. @param {string | null} effectId */
  wholeOutput(effectId) {
    const seen = this.turns.flatMap((turn) => turn.steps.flatMap((step) => step.seen));
    return /** @type {string | undefined} */ (seen.find((item) => item.key === `effect ${effectId}`)?.value.result);
  }
}
