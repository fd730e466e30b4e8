// How each state looks. Every lane state has a shape of its own, so none is told apart by colour alone.

export const ICONS = {
  cross: "M4 4l8 8M12 4l-8 8",
  bang: "M8 3v6M8 12.6v.1",
  slash: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M4.2 11.8l7.6-7.6",
  diamond: "M8 2.5L13.5 8 8 13.5 2.5 8z",
  pause: "M5.5 4v8M10.5 4v8",
  question: "M5.5 5.6a2.5 2.5 0 1 1 3.7 2.2C8.4 8.3 8 8.7 8 9.6M8 12.7v.1",
  dots: "M3.5 8h.1M8 8h.1M12.5 8h.1",
  prompt: "M3 4.5L6.5 8 3 11.5M9 11.5h4",
  play: "M5.5 3.8v8.4L12 8z",
  check: "M3.5 8.5l3 3 6-7",
};

const look = (tone, icon) => ({ tone, icon: ICONS[icon] });

// In the board's order: those that need attention first.
export const LANE_STATES = {
  DIED: look("bad", "cross"),
  CORRUPT: look("bad", "slash"),
  FAILED: look("bad", "bang"),
  ORPHAN: look("warn", "diamond"),
  STALLED: look("warn", "pause"),
  WAITING_INPUT: look("ask", "question"),
  QUIET: look("idle", "dots"),
  WORKING_TOOL: look("live", "prompt"),
  RUNNING: look("live", "play"),
  DONE: look("good", "check"),
};

// Jobs that their lane's state would misname. One that was cancelled has not failed, and unchecked work is not green.
export const JOB_STATES = {
  SUSPECT: look("bad", "diamond"),
  UNVERIFIED: look("warn", "question"),
  PAUSED: look("idle", "pause"),
  QUEUED: look("idle", "dots"),
  MERGED: look("idle", "check"),
  CANCELLED: look("idle", "slash"),
};

/** The tile that a lane counts under. */
export function stateOf({ state, job_status, job_grade }) {
  if (job_status === "verified" && job_grade === "suspect") return "SUSPECT";
  const own = job_status?.toUpperCase();
  return own in JOB_STATES ? own : state;
}

/** The word on its badge. */
export function standingOf(lane) {
  const state = stateOf(lane);
  return ["DONE", "FAILED"].includes(state) ? (lane.job_status?.toUpperCase() ?? state) : state;
}

// The statuses of attempts, effects, approvals, jobs and agents, by the lane state that each resembles.
const ALIKE = {
  DIED: ["error"],
  CORRUPT: ["denied", "capacity", "lane_active"],
  FAILED: ["failed", "over_budget"],
  ORPHAN: ["outcome_unknown"],
  STALLED: ["interrupted", "paused", "unfinished"],
  WAITING_INPUT: ["pending", "awaiting_approval", "needs_you"],
  WORKING_TOOL: ["dispatched", "active"],
  RUNNING: ["running"],
  DONE: ["completed", "succeeded", "allowed", "resolved_applied", "verified"],
};

const LOOKS = new Map([
  ...Object.entries(LANE_STATES),
  ...Object.entries(ALIKE).flatMap(([state, statuses]) => statuses.map((status) => [status, LANE_STATES[state]])),
]);

export const lookOf = (status) =>
  LOOKS.get(status) ?? LOOKS.get(status?.toLowerCase()) ?? JOB_STATES[status?.toUpperCase()] ?? LANE_STATES.QUIET;

export const needsAttention = (state) => ["bad", "warn", "ask"].includes(lookOf(state).tone);
