// The loops that keep the page's state up to date. `source` is the server, or the mock.

import { Refusal } from "./api.js";
import { setStateFile } from "./format.js";
import { Timeline } from "./timeline.js";

// Ages and silences move with no transition, so a wait is short.
const REFRESH_S = 5;
const LANE_REFRESH_S = 1;
const RETRY_S = 1;
// However fast events come, the page and the kernel get this long to breathe.
const BREATH_S = 0.25;
const LOG_WAIT_S = 25;
const TICKER_EVENTS = 200;
const AT_CAPACITY = 503;

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

const troubleOf = (error) => ({ lost: !(error instanceof Refusal), status: error.status, message: error.message });

export async function followBoard(source, update) {
  let build = null;
  let isConnected = false;
  for (;;) {
    try {
      if (!isConnected) {
        const health = await source.get("health");
        build ??= health.build;
        if (health.build !== build) return location.reload();
        setStateFile(health.state);
      }
      // Events first: a wait from their end then misses nothing that the board lacks.
      const events = await source.get("events", { n: TICKER_EVENTS });
      const [tasks, needs] = await Promise.all([source.get("status", { with_inbox: 1 }), readInbox(source)]);
      isConnected = true;
      update({ tasks, ...needs, events, seenMs: Date.now(), trouble: null });
      await pause(BREATH_S);
      await nextTransition(source, events.at(-1)?.seq ?? 0);
    } catch (error) {
      isConnected = false;
      update({ trouble: troubleOf(error) });
      await pause(RETRY_S);
    }
  }
}

/** The board is still worth showing if only this fails. */
function readInbox(source) {
  return source.get("inbox").then(
    (inbox) => ({ inbox, inboxTrouble: null }),
    (error) => (error instanceof Refusal ? { inbox: null, inboxTrouble: troubleOf(error) } : Promise.reject(error)),
  );
}

async function nextTransition(source, cursor) {
  // A browser has six connections for all its tabs, so a hidden one holds none.
  if (document.hidden) return pause(REFRESH_S);
  try {
    await source.get("wait", { cursor, timeout: REFRESH_S });
  } catch (error) {
    if (error.status !== AT_CAPACITY) throw error;
    await pause(RETRY_S);
  }
}

/** Apart from the board, which a slow sweep of the process table must not hold up. */
export async function followAgents(source, update) {
  for (;;) {
    try {
      update({ forest: await source.get("cli"), forestTrouble: null });
    } catch (error) {
      update({ forestTrouble: troubleOf(error) });
    }
    await pause(REFRESH_S);
  }
}

export function followLane(source, { task, lane }, update, signal) {
  return repeat(signal, (laneTrouble) => update({ laneTrouble }), async () => {
    const history = await source.get("lane", { task, lane }, signal);
    update({ history, laneTrouble: null });
    if (history.runs[0].kind === "dispatch") update(await readOutput(source, { task, lane }, signal));
    await pause(LANE_REFRESH_S);
  });
}

/** It needs the token, and the rest of the drawer does not. */
function readOutput(source, lane, signal) {
  return source.get("output", lane, signal).then(
    (output) => ({ output, outputTrouble: null }),
    (error) => (error instanceof Refusal ? { outputTrouble: troubleOf(error) } : Promise.reject(error)),
  );
}

export function followSession(source, name, update, signal) {
  const timeline = new Timeline();
  let cursor = 0;
  let isCaughtUp = false;
  let session = null;
  return repeat(signal, (sessionTrouble) => update({ sessionTrouble }), async () => {
    const timeout = isCaughtUp && !document.hidden ? LOG_WAIT_S : 0;
    // After a failure the next request does not wait, so it needs no room among the long polls.
    isCaughtUp = false;
    const page = await source.get("log", { session: name, cursor, timeout }, signal);
    if (!session || page.entries.some((entry) => entry.attempt)) {
      session = await source.get("session", { session: name }, signal);
    }
    for (const entry of page.entries) timeline.add(entry);
    cursor = page.cursor;
    isCaughtUp = timeout > 0 || page.entries.length === 0;
    update({ session, timeline, sessionTrouble: null });
    if (isCaughtUp) await pause(document.hidden ? REFRESH_S : BREATH_S);
  });
}

async function repeat(signal, onTrouble, step) {
  while (!signal.aborted) {
    try {
      await step();
    } catch (error) {
      if (error.status !== AT_CAPACITY) onTrouble(troubleOf(error));
      await pause(RETRY_S);
    }
  }
}
