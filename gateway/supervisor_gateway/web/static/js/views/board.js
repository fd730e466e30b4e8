// The state tiles, and each task's lanes as rows or as lamps.

import { h } from "../dom.js";
import { age, count, joined, spoken } from "../format.js";
import { matches, wordsOf } from "../search.js";
import { JOB_STATES, LANE_STATES, lookOf, needsAttention, standingOf, stateOf } from "../states.js";
import { badge, chevron, command, icon, linkTo } from "./parts.js";

const MOST_ROWS = 15;
const STATES = { ...LANE_STATES, ...JOB_STATES };
const ORDER = Object.keys(STATES).toSorted((a, b) => needsAttention(b) - needsAttention(a));
const NAMES = new Intl.Collator([], { numeric: true });

const keyOf = (lane) => `${lane.kind} ${lane.lane}`;

// These two trade places all the time, and a lane that jumped about with them could not be followed or clicked.
const rankOf = (lane) => ORDER.indexOf(lane.state === "WORKING_TOOL" ? "RUNNING" : stateOf(lane));
const inOrder = (lanes) => lanes.sort((a, b) => rankOf(a) - rankOf(b) || NAMES.compare(a.lane, b.lane));

const toggled = (list, item) => (list.includes(item) ? list.filter((each) => each !== item) : [...list, item]);

export function tilesView({ tasks, only }, update) {
  const counts = countStates((tasks ?? []).flatMap((task) => task.slots));
  const hasTile = ([state]) => state in LANE_STATES || counts[state] || only.includes(state);
  return Object.entries(STATES).filter(hasTile).map(([state, look]) =>
    h(
      "button.tile",
      {
        "data-state": state,
        "data-tone": counts[state] ? look.tone : "none",
        "aria-pressed": only.includes(state),
        onclick: () => update({ only: toggled(only, state) }),
      },
      h("strong", null, icon(look.icon), counts[state] ?? 0),
      h("span", null, spoken(state).toLowerCase()),
    ),
  );
}

export function tasksView(state, update) {
  const { tasks, only, search } = state;
  if (!tasks) return null;
  if (!tasks.length) {
    const example = command("agent-dispatch --task demo --lane one --detach --exec sleep -- 60");
    return h("div.panel.empty", null, h("p", null, "No lanes are on the board. To start one:"), example);
  }
  const words = wordsOf(search);
  const isFiltered = only.length + words.length > 0;
  const hasTrouble = ({ slots }) => slots.some((lane) => needsAttention(stateOf(lane)));
  const matching = ({ task, slots }) => slots.filter((lane) => matches(task, lane, only, words));
  const shown = tasks
    .toSorted((a, b) => hasTrouble(b) - hasTrouble(a))
    .map((task) => ({ ...task, lanes: inOrder(matching(task)) }))
    .filter(({ lanes }) => lanes.length);
  const found = shown.reduce((sum, { lanes }) => sum + lanes.length, 0);
  const clear = h("button.plain", { onclick: () => update({ only: [], search: "" }) }, "Clear the filter");
  return [
    isFiltered && h("p.filtered", null, `${count(found, "lane")} found`, clear),
    shown.map((task) => taskView(task, isFiltered ? "collapsedHits" : "collapsed", state, update)),
  ];
}

/** `listName` is the part of the state that lists the closed tasks. */
function taskView({ task, slots, lanes }, listName, { [listName]: collapsed, pointed }, update) {
  const isOpen = !collapsed.includes(task);
  const total = count(slots.length, "lane");
  const header = h(
    "button.task-head",
    { "aria-expanded": isOpen, onclick: () => update({ [listName]: toggled(collapsed, task) }) },
    chevron(),
    h("span.name", null, task),
    h("span.muted", null, lanes.length < slots.length ? `${lanes.length} of ${total}` : total),
    h("span.tallies", null, Object.entries(countStates(slots)).map(tally)),
  );
  const body = () => (lanes.length > MOST_ROWS ? lampsView(task, lanes, pointed[task], update) : rowsView(task, lanes));
  return h("section.panel.task", { key: task, "data-task": task }, h("h2", null, header), isOpen && body());
}

function tally([state, number]) {
  const look = lookOf(state);
  const label = `${number} ${spoken(state).toLowerCase()}`;
  return h("span", { "data-tone": look.tone, title: label, role: "img", "aria-label": label }, icon(look.icon), number);
}

function laneProps(task, lane) {
  const href = linkTo({ task, lane: lane.lane, session: lane.session });
  return { key: keyOf(lane), href, "data-lane": lane.lane, "data-state": stateOf(lane) };
}

// A lane is the same link as a row and as a lamp, so it keeps the focus when its task crosses over.
function lanesView(layout, task, events, links) {
  return h("div", { class: layout, role: "group", "aria-label": `Lanes of ${task}`, ...events }, links);
}

function rowsView(task, lanes) {
  return lanesView("rows", task, {}, lanes.map((lane) => h("a.lane", laneProps(task, lane), cells(lane))));
}

function cells(lane) {
  const when = lane.ended_s === null ? age(lane.age_s) : `${age(lane.ended_s)} ago`;
  return [
    badge(standingOf(lane)),
    h("span.name", null, lane.lane),
    h("span.program", null, joined(lane.program, lane.channel)),
    h("span.reason", null, lane.reason),
    h("span.age", null, when),
  ];
}

/** One tab stop for the whole grid. The lamp under the pointer or the focus is spelled out beneath it. */
function lampsView(task, lanes, pointedKey, update) {
  const current = lanes.find((lane) => keyOf(lane) === pointedKey) ?? lanes[0];
  const lamp = (lane) => {
    const look = lookOf(stateOf(lane));
    const props = {
      ...laneProps(task, lane),
      "data-tone": look.tone,
      "aria-label": `${lane.lane}: ${spoken(standingOf(lane)).toLowerCase()}`,
      tabindex: lane === current ? 0 : -1,
    };
    return h("a.lane", props, icon(look.icon));
  };
  const point = ({ currentTarget, target }) => {
    const lane = lanes[[...currentTarget.children].indexOf(target.closest("a"))];
    if (lane && lane !== current) update(({ pointed }) => ({ pointed: { ...pointed, [task]: keyOf(lane) } }));
  };
  const events = { onkeydown: moveAmongLamps, onfocusin: point, onpointerover: point };
  return [lanesView("lamps", task, events, lanes.map(lamp)), h("div.caption", { "aria-hidden": true }, cells(current))];
}

function moveAmongLamps(event) {
  const lamps = [...event.currentTarget.children];
  const at = lamps.indexOf(event.target);
  const across = lamps.filter((lamp) => lamp.offsetTop === lamps[0].offsetTop).length;
  const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - across, ArrowDown: at + across };
  const to = { ...moves, Home: 0, End: lamps.length - 1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  lamps[to]?.focus();
}

function countStates(lanes) {
  const counts = {};
  for (const state of lanes.map(stateOf)) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}
