// Pieces that several views share.

import { h } from "../dom.js";
import { onStateFile, spoken } from "../format.js";
import { lookOf } from "../states.js";

const COPY = "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3";
const COPIED_MS = 1200;

export const icon = (d) => h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d }));

export const chevron = () => h("span.chevron", null, icon("M6 4l4 4-4 4"));

export function badge(status) {
  const look = lookOf(status);
  return h("span.badge", { "data-tone": look.tone }, icon(look.icon), spoken(status));
}

/** The page can change nothing, so it hands over the command that can. */
export function command(line) {
  // A line may break between words, and not inside a flag.
  const words = onStateFile(line).split(" ").map((word, index) => [index > 0 && " ", h("span", null, word)]);
  return h("button.command", { title: "Copy", onclick: copy }, h("code", null, words), icon(COPY));
}

async function copy({ currentTarget: button }) {
  const code = button.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.dataset.copied = "";
    setTimeout(() => delete button.dataset.copied, COPIED_MS);
  } catch {
    // Away from loopback there is no clipboard.
    getSelection().selectAllChildren(code);
  }
}

export const heading = (title, ...more) => h("header", null, h("h2", null, title), more);

/** Labelled values, leaving out the empty ones. */
export function facts(pairs) {
  const shown = Object.entries(pairs).filter(([, value]) => value || value === 0);
  const fact = ([label, value]) => h("div", { key: label }, h("dt", null, label), h("dd", null, value));
  return h("dl.facts", null, shown.map(fact));
}

/** The address of a lane's or a session's drawer. */
export function linkTo({ task, lane, session }) {
  return `#${new URLSearchParams(Object.entries({ task, lane, session }).filter(([, value]) => value))}`;
}
