// @ts-check
// The whole page is described again at every keystroke. With thousands of lines that would be slow, so views are kept
// while their inputs hold, and one drawing makes only so many new lines. The next drawing goes on from there.

import { pause } from "./api.js";
import { redraw } from "./state.js";

const LINES_IN_A_DRAWING = 600;

/** @type {WeakMap<object, {inputs: unknown[], view: unknown}>} */
const views = new WeakMap();
let linesLeft = 0;
let postponed = 0;

/** @param {() => void} draw */
export function drawWithinAllowance(draw) {
  [linesLeft, postponed] = [LINES_IN_A_DRAWING, 0];
  draw();
  if (postponed > 0) setTimeout(redraw);
}

/** For whoever must then find an element on the page. */
export async function redrawInFull() {
  await redraw();
  while (postponed > 0) await pause(0);
}

/**
 * The view that was last made for `owner`, while its inputs are the very same. Drawing then skips it at once.
 * @param {object} owner
 * @param {unknown[]} inputs
 * @param {() => unknown} make
 * @param {{lines: number, standIn: unknown}} [cost] For a view that may be put off to a later drawing.
 */
export function kept(owner, inputs, make, cost) {
  const last = views.get(owner);
  if (last?.inputs.every((input, position) => input === inputs[position])) return last.view;
  if (cost && linesLeft <= 0) {
    postponed++;
    return last?.view ?? cost.standIn;
  }
  linesLeft -= cost?.lines ?? 0;
  const postponedBefore = postponed;
  const view = make();
  const isWhole = postponed === postponedBefore;
  if (isWhole) views.set(owner, { inputs, view });
  else views.delete(owner);
  return view;
}
