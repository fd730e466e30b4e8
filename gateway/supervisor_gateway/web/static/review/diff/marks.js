// @ts-check
// What the evidence says about each file and line.

import { spoken } from "../../js/format.js";

/** @param {Finding} finding */
export const toneOf = ({ allows }) => (allows === "proven" ? "idle" : allows === "passes" ? "warn" : "bad");

/** @param {Finding} finding */
export const titleOf = ({ kind }) => (kind === "objection" ? "reviewer's opinion" : spoken(kind));

/** By path. @param {Proof} proof */
export function marksOf(proof) {
  /** @type {Map<string, Mark[]>} */
  const marks = new Map();
  /** @param {string} path @param {Mark} mark */
  const add = (path, mark) => marks.set(path, [...(marks.get(path) ?? []), mark]);

  // The hunks themselves say where the finding about untested lines applies.
  for (const finding of proof.findings.filter(({ kind }) => kind !== "untested")) {
    finding.paths.forEach((path, position) => {
      const line = position === 0 ? finding.line : 0;
      add(path, { tone: toneOf(finding), title: titleOf(finding), text: finding.detail, line, from: line, to: line });
    });
  }
  for (const { path, line, line_count } of proof.untested) {
    const to = line + line_count - 1;
    const what = ["this removal", "the change to this line"][line_count] ?? `the change to lines ${line} to ${to}`;
    const text = `No test notices if ${what} is undone.`;
    add(path, { tone: "warn", title: "untested", text, line: Math.max(to, 1), from: line, to });
  }
  return marks;
}
