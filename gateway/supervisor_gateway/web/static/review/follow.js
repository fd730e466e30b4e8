// @ts-check
// The loops that keep the list and the job on screen up to date.

import { setStateFile } from "../js/format.js";
import { NO_TOKEN, Refusal, failureOf, get, pause } from "./api.js";
import { redraw, state, update } from "./state.js";

// A job's reason and cost move with no transition, so a wait is short.
const REFRESH_S = 5;
const WHILE_ACTING_S = 1;
const RETRY_MS = 1000;
const HEAD_START_MS = 1000;
// However fast events come, the page and the kernel get this long to breathe.
const BREATH_MS = 300;
const AT_CAPACITY = 503;

let waiting = new AbortController();

/** Cuts short the list's wait for news. */
export const refreshList = () => waiting.abort();

export async function followList() {
  let build = "";
  let cursor = null;
  for (;;) {
    waiting = new AbortController();
    try {
      const wasAway = !state.access || state.trouble;
      update({ access: await get("access"), hasNoToken: false });
      // A link to a job is opened for its diff, which a long list would hold up.
      if (!state.rows) await Promise.race([state.reviews[0]?.firstDiff, pause(HEAD_START_MS)]);
      /** @type {Row[]} */
      const rows = await get("jobs");
      // The list is what hears of a merge's progress.
      for (const { job } of state.reviews) {
        if (job) job.merge = rows.find((row) => row.job_id === job.job_id)?.merge ?? null;
      }
      update({ rows, trouble: null, seenMs: Date.now() });
      await pause(BREATH_MS);
      if (wasAway) {
        const health = await get("health");
        build ||= health.build;
        if (health.build !== build) return location.reload();
        setStateFile(health.state);
        redraw();
      }
      cursor = await nextTransition(cursor);
    } catch (error) {
      if (error instanceof Refusal && error.status === NO_TOKEN) {
        update({ hasNoToken: true, access: null, trouble: null });
        setStateFile((await get("health").catch(() => ({}))).state);
      } else {
        update({ trouble: { isLost: !(error instanceof Refusal), message: failureOf(error).error } });
      }
      await pause(RETRY_MS);
    }
  }
}

/**
 * With no cursor it only fetches one.
 * @param {number | null} cursor
 * @returns {Promise<number | null>}
 */
async function nextTransition(cursor) {
  // A browser has six connections for all its tabs, so a hidden one holds none.
  if (document.hidden) return untilVisible().then(() => cursor);
  const isActing = state.acting.size > 0 || state.rows?.some((row) => row.merge && row.merge.state !== "failed");
  const timeout = cursor === null ? 0 : isActing ? WHILE_ACTING_S : REFRESH_S;
  try {
    return (await get("wait", { task: "jobs", cursor, timeout }, waiting.signal)).cursor;
  } catch (error) {
    if (error instanceof Refusal && error.status === AT_CAPACITY) await pause(RETRY_MS);
    else if (!waiting.signal.aborted) throw error;
    return cursor;
  }
}

/** Or a while, since a hidden page must still keep its server from leaving. */
function untilVisible() {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(REFRESH_S * 1000);
    signal.addEventListener("abort", resolve);
    document.addEventListener("visibilitychange", resolve, { once: true, signal });
  });
}

/**
 * @param {import("./review.js").Review} review
 * @param {AbortSignal} signal
 * @param {{withLog: boolean}} options Without its log, the job is read again at each interval.
 */
export async function followJob(review, signal, { withLog }) {
  let cursor = 0;
  let isCaughtUp = false;
  let isStale = true;
  while (!signal.aborted) {
    try {
      if (isStale) review.take(await get(`jobs/${encodeURIComponent(review.job?.job_id ?? review.id)}`, {}, signal));
      isStale = true;
      if (!withLog || (isCaughtUp && document.hidden)) {
        await untilVisible();
        isCaughtUp = false;
        continue;
      }
      const timeout = isCaughtUp ? REFRESH_S : 0;
      /** @type {{cursor: number, entries: {job?: object, approval?: object, attempt?: object}[]}} */
      const page = await get("log", { session: review.job?.session, cursor, timeout }, signal);
      for (const entry of page.entries) review.timeline.add(entry);
      cursor = page.cursor;
      const isQuiet = page.entries.length === 0;
      isStale = isQuiet ? isCaughtUp : page.entries.some((entry) => entry.job || entry.approval || entry.attempt);
      isCaughtUp ||= isQuiet;
      redraw();
      if (isCaughtUp) await pause(BREATH_MS);
    } catch (error) {
      isStale = true;
      isCaughtUp = false;
      if (error instanceof Refusal && error.status !== AT_CAPACITY) review.fault = error.message;
      redraw();
      await pause(RETRY_MS);
    }
  }
}
