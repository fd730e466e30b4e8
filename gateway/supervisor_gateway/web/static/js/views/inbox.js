// What needs a person, each with the command that deals with it.

import { h } from "../dom.js";
import { age, place } from "../format.js";
import { ICONS, lookOf } from "../states.js";
import { diffView } from "./entries.js";
import { badge, command, heading, icon, linkTo } from "./parts.js";

const SHOWN = 6;
// An agent that is waiting for an answer comes first, since an approval times out.
const TONES = ["ask", "bad", "warn", "idle", "live", "good"];

export function inboxView({ inbox, inboxTrouble, wholeInbox, tasks, seenMs }, update) {
  if (!inbox) return h("p.empty", null, inboxTrouble ? `Cannot read the inbox. ${inboxTrouble.message}` : "Loading…");
  if (!inbox.length) return h("p.clear", { "data-tone": "good" }, icon(ICONS.check), "Nothing needs you.");
  const rank = (item) => TONES.indexOf(lookOf(item.status).tone);
  const items = inbox.toSorted((a, b) => rank(a) - rank(b) || b.since_ms - a.since_ms);
  const toggle = { "aria-expanded": wholeInbox, onclick: () => update({ wholeInbox: !wholeInbox }) };
  return [
    heading(
      "Needs you",
      h("span.total", null, items.length),
      items.length > SHOWN && h("button.plain.end", toggle, wholeInbox ? "Show fewer" : `Show all ${items.length}`),
    ),
    h("ul", null, items.slice(0, wholeInbox ? undefined : SHOWN).map((item) => itemView(item, tasks, seenMs))),
  ];
}

function itemView(item, tasks, nowMs) {
  const name = item.task ? place(item.task, item.lane) : item.title;
  const detail = item.detail ?? reasonOnBoard(item, tasks) ?? "Open this page with `switchboard view` to see more.";
  return h(
    "li.need",
    { key: `${item.kind} ${item.item_id}`, "data-tone": lookOf(item.status).tone },
    badge(item.kind === "approval" ? "awaiting_approval" : item.status),
    h(
      "div.what",
      null,
      item.task || item.session ? h("a.name", { href: linkTo(item) }, name) : h("span.name", null, name),
      h("span.age", null, age((nowMs - item.since_ms) / 1000)),
      // An approval's detail starts with its tool.
      item.asked ? [h("p", null, detail.split(":")[0]), diffView(item.asked)] : h("p", null, detail),
    ),
    h("div.choices", null, [item.next, item.other_next].filter(Boolean).map(command)),
  );
}

/** The board needs no token. */
function reasonOnBoard(item, tasks) {
  return tasks.find(({ task }) => task === item.task)?.slots.find((lane) => lane.run_id === item.item_id)?.reason;
}
