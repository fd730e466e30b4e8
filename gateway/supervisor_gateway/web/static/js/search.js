// Which lanes a person is looking for.

import { spoken } from "./format.js";
import { needsAttention, standingOf, stateOf } from "./states.js";

/** "task / lane" is one word, however it is spaced. */
export const wordsOf = (search) => search.toLowerCase().replace(/\s*\/\s*/g, "/").split(/\s+/).filter(Boolean);

export function matches(task, lane, only, words) {
  const state = stateOf(lane);
  if (only.length && !only.includes(state)) return false;
  if (!words.length) return true;
  // A healthy lane's reason names states that it is not in, as in "not yet quiet".
  const reason = needsAttention(state) ? lane.reason : "";
  const states = [state, spoken(state), spoken(standingOf(lane))];
  const text = [`${task}/${lane.lane}`, ...states, reason, lane.program, lane.channel, lane.last_tool, lane.pid];
  const haystack = text.join(" ").toLowerCase();
  return words.every((word) => haystack.includes(word));
}
