// @ts-check
// Moving about in the diff, and loading what comes near the screen.

import { isViewed, toggleViewed } from "../drafts.js";
import { redrawInFull } from "../kept.js";
import { state } from "../state.js";

/** @import { Review } from "../review.js" */

const LINES_AROUND = 3;

/** @param {string} selector @param {ParentNode} [within] */
export const all = (selector, within = document) =>
  /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

/** The diff and the file that an element of the page is in. @param {Element | null} element */
export function fileAround(element) {
  const { job, path } = /** @type {HTMLElement | null} */ (element?.closest(".file"))?.dataset ?? {};
  const diff = state.reviews.find((review) => review.diff?.jobId === job)?.diff;
  const file = diff?.files?.find((each) => each.facts.path === path);
  return diff && file ? { diff, file } : null;
}

/** @type {Set<Element>} */
const watched = new Set();
const nearScreen = new IntersectionObserver(
  (entries) => {
    const near = entries.filter((entry) => entry.isIntersecting).flatMap((entry) => fileAround(entry.target) ?? []);
    for (const [diff, own] of Map.groupBy(near, (each) => each.diff)) diff.approach(own.map((each) => each.file));
  },
  { rootMargin: "1500px 0px" },
);

/** Call it after each drawing. */
export function watchFiles() {
  for (const element of watched) {
    if (!element.isConnected) {
      nearScreen.unobserve(element);
      watched.delete(element);
    }
  }
  for (const element of all(".file")) {
    nearScreen.observe(element);
    watched.add(element);
  }
}

/**
 * Opens the file if need be, and goes to it or to one of its lines.
 * @param {Review} review
 * @param {string} path
 * @param {number} [line]
 * @param {Side} [side]
 */
export async function showInDiff(review, path, line = 0, side = "new") {
  const { diff } = review;
  const file = diff?.files?.find((each) => each.facts.path === path);
  if (!diff || !file) return;
  if (isViewed(diff.jobId, file.facts)) toggleViewed(diff.jobId, file.facts);
  if (line && side === "new" && !file.lineAt(side, line)) {
    file.reveal(line - LINES_AROUND, line + LINES_AROUND);
    await (file.facts.fold ? diff.unfold([file]) : diff.approach([file]));
  }
  await redrawInFull();
  const element = all(".file").find(({ dataset }) => dataset.job === diff.jobId && dataset.path === path);
  if (!element) return;
  const [gutter] = all(`[data-at="${side} ${line}"]`, element).slice(-1);
  if (gutter) bring(gutter, "center");
  else goToFile(element);
}

/** @param {HTMLElement} element @param {ScrollLogicalPosition} block */
export function bring(element, block) {
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

/** @param {HTMLElement} element */
function goToFile(element) {
  all(".file-name", element)[0].focus({ preventScroll: true });
  element.scrollIntoView({ block: "start" });
}

/**
 * The one after the focus, or before it. With no focus among them, the first on screen.
 * @param {HTMLElement[]} elements
 * @param {1 | -1} step
 */
export function neighbour(elements, step) {
  const focused = document.activeElement ?? document.body;
  const holding = elements.findIndex((element) => element.contains(focused));
  if (holding >= 0) return elements[holding + step];
  const { top, bottom } = focused.getBoundingClientRect();
  const isOnScreen = focused !== document.body && !focused.closest(".job-head") && bottom > 0 && top < innerHeight;
  const next = elements.findIndex((element) =>
    isOnScreen
      ? focused.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING
      : element.getBoundingClientRect().top >= 0,
  );
  const position = next < 0 ? elements.length : next;
  return elements[step > 0 ? position : position - 1];
}

/** @param {1 | -1} step */
export function stepLine(step) {
  // Side by side, an unchanged line has two gutters.
  const gutter = neighbour(all(".gutter:not(.pair > .same:first-child > *)"), step);
  if (gutter) bring(gutter, "nearest");
}

/** @param {1 | -1} step */
export function stepFile(step) {
  const element = neighbour(all(".file"), step);
  if (element) goToFile(element);
}

export async function markViewedAndGoOn() {
  const found = fileAround(document.activeElement);
  if (!found) return;
  const next = neighbour(all(".file"), 1) ?? document.activeElement?.closest(".file");
  await toggleViewed(found.diff.jobId, found.file.facts);
  if (next) goToFile(next);
}
