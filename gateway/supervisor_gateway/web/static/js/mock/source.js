// Stands in for the server under `?mock=1`.

import { Refusal } from "../api.js";
import { LANE_STATES } from "../states.js";
import { BEGAN_MS, forest, inbox, laneNamed, lanes, slotOf } from "./fleet.js";
import { entries, session } from "./session.js";

const ORDER = Object.keys(LANE_STATES);
const SWAPS = { RUNNING: "WORKING_TOOL", WORKING_TOOL: "RUNNING" };
const busy = lanes.filter((lane) => lane.state in SWAPS);
const events = [];

function record({ task, lane, state }, from, atMs) {
  const seq = (events.at(-1)?.seq ?? 0) + 1;
  events.push({ seq, ts: atMs / 1000, task, lane, event: "lane", id: lane, from, to: state, detail: "" });
  events.splice(0, events.length - lanes.length * 2);
}

function stir() {
  const lane = busy[(events.at(-1).seq * 17) % busy.length];
  const from = lane.state;
  lane.state = SWAPS[from];
  record(lane, from, Date.now());
}

const changedMs = (lane) => {
  const { ended_s, started } = slotOf(lane);
  const needed = inbox.find((item) => item.kind !== "effect" && item.lane === lane.lane);
  return needed?.since_ms ?? (ended_s === null ? Date.parse(started) : BEGAN_MS - ended_s * 1000);
};
for (const lane of lanes.toSorted((a, b) => changedMs(a) - changedMs(b))) record(lane, null, changedMs(lane));

const after = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

const ROUTES = {
  health: () => ({ build: "sample" }),
  cli: () => forest,
  inbox: () => inbox,
  events: ({ n }) => events.slice(-n),
  status() {
    const ordered = lanes.toSorted((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
    const tasks = [...new Set(lanes.map((lane) => lane.task))];
    return tasks.map((task) => ({ task, slots: ordered.filter((lane) => lane.task === task).map(slotOf) }));
  },
  lane({ task, lane }) {
    if (!laneNamed(lane)) throw new Refusal(404, "The sample has no such lane.");
    return { task, runs: [slotOf(laneNamed(lane))], events: events.filter((event) => event.lane === lane) };
  },
  output: ({ lane }) => ({ run_id: slotOf(laneNamed(lane)).run_id, text: `Reading the task for ${lane}…\n` }),
  wait: ({ timeout }) => after(timeout / 2).then(stir),
  session: (params) => session(params.session),
  log: ({ cursor, timeout }) => after(timeout).then(() => ({ cursor: entries.length, entries: entries.slice(cursor) })),
};

export const get = async (route, params = {}) => ROUTES[route](params);
