// State changes, newest first.

import { h } from "../dom.js";
import { clock, joined, place, spoken } from "../format.js";
import { lookOf } from "../states.js";
import { WRAPPER } from "./agents.js";
import { heading } from "./parts.js";

export function tickerView({ events }) {
  // A wrapper's start and end only repeat its lane's.
  const news = (events ?? []).filter((event) => event.detail !== WRAPPER);
  const list = eventList(news, (event) => (event.task ? place(event.task, event.lane) : event.detail));
  return [heading("Events"), h("div.scroller", { tabindex: 0 }, list)];
}

export function eventList(events, subjectOf) {
  const line = (event) => {
    const subject = subjectOf(event);
    const kind = event.event !== "lane" && event.event;
    return h(
      "li.event",
      { key: event.seq, title: joined(subject, event.from && `was ${event.from}`, event.detail) },
      h("time", null, clock(event.ts * 1000)),
      h("span.subject", null, joined(subject, kind)),
      h("span.to", { "data-tone": lookOf(event.to).tone }, spoken(event.to ?? "").toLowerCase()),
    );
  };
  return h("ol", null, events.toReversed().map(line));
}
