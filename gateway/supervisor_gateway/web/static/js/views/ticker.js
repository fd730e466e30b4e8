// State changes, newest first.

import { h } from "../dom.js";
import { clock, joined, place, spoken } from "../format.js";
import { lookOf } from "../states.js";
import { WRAPPER } from "./agents.js";
import { heading } from "./parts.js";

// Each of these is followed at once by an event that says more.
const REPEATED_KINDS = ["session", "attempt", "delegation"];
const PASSING_STATUSES = ["planned", "dispatched", "awaiting_approval"];

// A job's own event says "cancelled" where its lane's says "failed". Its runs are named after it, with a number.
const isJobsLane = ({ event, task, id }) => event === "lane" && task === "jobs" && /^[0-9a-f]{32}-\d+$/.test(id);

const isNews = (each) =>
  !REPEATED_KINDS.includes(each.event) &&
  !PASSING_STATUSES.includes(each.to) &&
  each.detail !== WRAPPER &&
  !isJobsLane(each);

export function tickerView({ events }) {
  const list = eventList(events ?? [], (event) => joined(event.task && place(event.task, event.lane), topicOf(event)));
  return [heading("Events"), h("div.scroller", { tabindex: 0 }, list)];
}

/** The tool of an effect, and the harness of an agent. */
export function topicOf({ event, detail }) {
  if (event === "lane") return null;
  return ["effect", "agent"].includes(event) ? detail : event;
}

export function eventList(events, subjectOf) {
  const line = (event) =>
    h(
      "li.event",
      { key: event.seq, title: joined(subjectOf(event), event.from && `was ${event.from}`, event.detail) },
      h("time", null, clock(event.ts * 1000)),
      h("span.subject", null, subjectOf(event)),
      h("span.to", { "data-tone": lookOf(event.to).tone }, spoken(event.to ?? "").toLowerCase()),
    );
  return h("ol", null, events.filter(isNews).reverse().map(line));
}
