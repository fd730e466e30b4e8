// @ts-check
// Pieces that several of the review page's views share.

import { h } from "../../js/dom.js";
import { count, dollars, onStateFile, printed, spoken } from "../../js/format.js";
import { ICONS } from "../../js/states.js";
import { chevron, icon } from "../../js/views/parts.js";
import { mayAct, redraw } from "../state.js";

const MERGE_ICON = "M4.5 2.5v11M4.5 4.5c0 3 2 4.5 7.5 4.5M10 6.5L12.5 9 10 11.5";
// Each has a shape as well as a colour.
/** @type {Record<string, [tone: string, icon: string]>} */
const LOOKS = {
  proven: ["good", ICONS.check],
  passes: ["warn", ICONS.diamond],
  suspect: ["bad", ICONS.bang],
  needs_you: ["ask", ICONS.question],
  failed: ["bad", ICONS.cross],
  over_budget: ["bad", ICONS.cross],
  unverified: ["warn", ICONS.slash],
  running: ["live", ICONS.play],
  paused: ["warn", ICONS.pause],
  merged: ["ask", MERGE_ICON],
  cancelled: ["idle", ICONS.slash],
  discarded: ["idle", ICONS.slash],
};

/** @param {string} word */
export function badge(word) {
  const [tone, shape] = LOOKS[word] ?? ["idle", ICONS.dots];
  return h("span.badge", { "data-tone": tone }, icon(shape), spoken(word));
}

/** `verified` says less than the grade does, so the grade stands for it. @param {Row & {discarded?: boolean}} job */
export function standing(job) {
  if (job.discarded) return badge("discarded");
  const { grade } = job.proof;
  return [job.status !== "verified" && badge(job.status), grade !== "none" && badge(grade)];
}

/** A job that waits for an approval is settled, but its attempt is still open. @param {Job} job */
export const hasStopped = (job) => job.settled && job.need !== "approval";

/** @param {KeyboardEvent} event */
export const isSubmitKey = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey);

/** @param {string} commit */
export const short = (commit) => commit.slice(0, 8);

/** @param {number | null} files @param {number} insertions @param {number} deletions */
export function changeSize(files, insertions, deletions) {
  return h(
    "span.size",
    null,
    files !== null && h("span.muted", null, count(files, "file")),
    insertions > 0 && h("span.plus", null, `+${insertions.toLocaleString()}`),
    deletions > 0 && h("span.minus", null, `−${deletions.toLocaleString()}`),
  );
}

/** Tokens, where there is no price for them. @param {Row} job */
export function cost({ usage, unpriced }) {
  const tokens = usage.input_tokens + usage.output_tokens;
  if (usage.cost_microusd === 0) return tokens ? `${tokens.toLocaleString([], { notation: "compact" })} tokens` : "";
  return `${usage.estimated_microusd ? "~" : ""}${dollars(usage.cost_microusd)}${unpriced ? "+" : ""}`;
}

/** @param {number} size */
export function bytes(size) {
  if (size < 1024) return count(size, "byte");
  return size < 2 ** 20 ? `${(size / 1024).toFixed(1)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`;
}

/** The supervisor's sentences put commands and names in backticks. @param {string} text */
export function withCode(text) {
  return text
    .split(/`([^`\n]+)`/)
    .map((part, position) => (position % 2 ? h("code.inline", null, onStateFile(part)) : part));
}

/** Its end is in view first, since that is where a runner says what failed. @param {string} text */
export function outputView(text) {
  const plain = printed(text).trimEnd();
  return h("div.output", { tabindex: 0 }, h("pre", null, plain || "It printed nothing."));
}

export const spinner = () => h("span.spinner", { "aria-hidden": true });

/**
 * A button that changes something. The second click of a double click is ignored, since by then the page may have put
 * another button under the pointer.
 * @param {unknown} label
 * @param {() => unknown} act
 * @param {{look?: string, isOff?: boolean, id?: string, title?: string}} [options]
 */
export function actButton(label, act, { look = "", isOff = false, id, title } = {}) {
  const props = {
    key: id,
    id,
    type: "button",
    "data-look": look,
    disabled: isOff || !mayAct() ? "" : null,
    title: mayAct() ? title : "This page only watches. Open it with: agent-supervisor review",
    onclick: (/** @type {MouseEvent} */ event) => event.detail <= 1 && act(),
  };
  return h("button.button", props, label);
}

/**
 * A part that folds. Its body is made only while it is open.
 * @param {import("../review.js").Review} review
 * @param {{key: string, selector?: string, isOpen?: boolean}} options
 * @param {unknown} summary
 * @param {() => unknown} body
 */
export function folding(review, { key, selector = "details.folding", isOpen = false }, summary, body) {
  const open = review.opened.get(key) ?? isOpen;
  /** @param {Event} event */
  function onclick(event) {
    event.preventDefault();
    review.opened.set(key, !open);
    redraw();
  }
  return h(
    selector,
    { key, open: open ? "" : null },
    h("summary", { key: "summary", onclick }, chevron(), summary),
    open && body(),
  );
}
