// @ts-check
// A file's lines, unified or side by side, with the marks and comments that belong on them.

import { h } from "../../js/dom.js";
import { count } from "../../js/format.js";
import { keyOf } from "../drafts.js";
import { kept } from "../kept.js";
import { redraw } from "../state.js";
import { commentView } from "../views/comments.js";
import { withCode } from "../views/parts.js";
import { sideBySide, textOf } from "./patch.js";

const SIGNS = { " ": "same", "+": "added", "-": "removed" };
const REVEALED_AT_ONCE = 20;

/**
 * @typedef {object} Context
 * @property {string} jobId
 * @property {import("./diff.js").ChangedFile} file
 * @property {boolean} isSideBySide
 * @property {Mark[]} marks
 * @property {LineComment[]} comments
 */

/** @param {Context} context */
export function linesView(context) {
  const { file, isSideBySide, marks, comments } = context;
  const shared = JSON.stringify([isSideBySide, marks]);
  return file.chunks.map((chunk, position) => {
    const own = comments.filter((comment) => chunk.some((row) => "sign" in row && isOn(comment, row)));
    const props = { key: position, "data-tens": Math.min(Math.ceil(chunk.length / 10), 5) };
    const make = () => h("div.chunk", props, rowsView(chunk, { ...context, comments: own }));
    const cost = { lines: chunk.length, standIn: h("div.chunk", props) };
    return kept(file.slotOf(position), [chunk, shared, JSON.stringify(own)], make, cost);
  });
}

/** @param {LineComment} comment @param {Line} line */
export const isOn = (comment, line) => line[comment.side] === comment.line && line.text === comment.quote;

/** @param {(Line | Gap)[]} rows @param {Context} context */
function rowsView(rows, context) {
  const views = [];
  /** @type {Line[]} */
  let run = [];
  for (const row of rows) {
    if ("sign" in row) {
      run.push(row);
    } else {
      views.push(runView(run, context), gapView(row, context));
      run = [];
    }
  }
  views.push(runView(run, context));
  return views;
}

/** @param {Line[]} lines @param {Context} context */
function runView(lines, context) {
  if (!context.isSideBySide) return lines.map((line) => [lineView(line, null, context), notesView([line], context)]);
  return sideBySide(lines).map(([left, right]) => [
    h(
      "div.pair",
      { key: `${left?.old} ${right?.new}` },
      lineView(left, "old", context),
      lineView(right, "new", context),
    ),
    notesView([left, right], context),
  ]);
}

/**
 * Its numbers are drawn by CSS, so that copied code has none.
 * @param {Line | null} line
 * @param {Side | null} only
 * @param {Context} context
 */
function lineView(line, only, { file, marks }) {
  if (!line) return h("div.line.blank");
  const side = line.sign === "-" ? "old" : "new";
  const gutter = h("button.gutter", {
    tabindex: -1,
    "data-old": only === "new" ? null : line.old || "",
    "data-new": only === "old" ? null : line.new || "",
    "data-at": `${side} ${line[side]}`,
    "aria-label": `Comment on ${side === "old" ? "removed " : ""}line ${line[side]}`,
  });
  const mark = only !== "old" && marks.find(({ from, to }) => line.new > 0 && from <= line.new && line.new <= to);
  const props = { key: `${only} ${line.old} ${line.new}`, "data-tone": mark ? mark.tone : null };
  const tokens = file.sources?.[side]?.[line[side] - 1];
  return h(`div.line.${SIGNS[line.sign]}`, props, gutter, h("code", null, codeView(line, tokens)));
}

/** @param {Line} line @param {Token[] | undefined} tokens */
function codeView(line, tokens) {
  const [start, end] = line.changed ?? [0, 0];
  /** @type {Token[]} */
  const pieces = tokens && textOf(tokens) === line.text ? tokens : [["", line.text]];
  let offset = 0;
  const views = pieces.map(([colour, text]) => {
    const [from, to] = [start, end].map((at) => Math.max(at - offset, 0));
    offset += text.length;
    const changed = text.slice(from, to);
    const parts = changed
      ? [shown(text.slice(0, from)), h("mark", null, changed.replaceAll("\r", "␍")), shown(text.slice(to))]
      : shown(text);
    return colour ? h(`span.is-${colour}`, null, parts) : parts;
  });
  return [views, line.lacksNewline && h("span.no-newline", { title: "No newline at the end of the file" })];
}

/** A CRLF ending is shown only where it is what changed. Any other CR could hide code. @param {string} text */
const shown = (text) => text.replace(/\r$/, "").replaceAll("\r", "␍");

/** @param {(Line | null)[]} lines @param {Context} context */
function notesView(lines, { jobId, marks, comments }) {
  const number = lines.at(-1)?.new;
  const own = comments.filter((comment) => lines.some((line) => line && isOn(comment, line)));
  return [
    marks.filter((mark) => number && mark.line === number).map(markView),
    own.map((comment) => h("div.note", { key: keyOf(comment) }, commentView(jobId, comment))),
  ];
}

/** @param {Mark} mark */
export function markView({ tone, title, text }) {
  return h("div.note.finding", { "data-tone": tone }, h("span.badge", null, title), h("p", null, withCode(text)));
}

/** @param {Gap} gap @param {Context} context */
function gapView({ from, to, heading }, { file }) {
  const lines = to - from + 1;
  /** @param {string} label @param {number} first @param {number} last */
  function revealing(label, first, last) {
    const onclick = () => {
      file.reveal(first, last);
      redraw();
    };
    return h("button.plain", { onclick }, label);
  }
  const isLong = lines > 2 * REVEALED_AT_ONCE;
  const isLast = to === file.sources?.new?.length;
  const controls = [
    isLong && from > 1 && revealing(`↓ ${REVEALED_AT_ONCE}`, from, from + REVEALED_AT_ONCE - 1),
    isLong && !isLast && revealing(`↑ ${REVEALED_AT_ONCE}`, to - REVEALED_AT_ONCE + 1, to),
    revealing(`Show ${count(lines, "line")}`, from, to),
  ];
  const size = h("span", null, count(lines, "unchanged line"));
  return h("div.gap", { key: `gap ${from}` }, file.sources?.new ? controls : size, h("code", null, heading));
}
