// @ts-check
// The changes: the list of files, and each file with its lines or the reason that it is folded.

import { h } from "../../js/dom.js";
import { count, shellLine } from "../../js/format.js";
import { chevron, command } from "../../js/views/parts.js";
import { draftOf, isViewed, toggleViewed } from "../drafts.js";
import { kept } from "../kept.js";
import { state, update } from "../state.js";
import { startComment } from "../views/comments.js";
import { bytes, changeSize, hasStopped, short, spinner, withCode } from "../views/parts.js";
import { linesView, markView } from "./lines.js";
import { marksOf } from "./marks.js";
import { showInDiff } from "./navigation.js";

/** @import { Review } from "../review.js" */
/** @import { ChangedFile, Diff } from "./diff.js" */

const ROLE_TITLES = { code: "Code", configuration: "Test configuration", test: "Tests" };
const KIND_LETTERS = { added: "A", modified: "M", deleted: "D" };
const FOLDS = {
  generated: "Generated file",
  large: "Large change",
  deferred: "Not loaded yet",
  binary: "Binary file",
  too_large: "Too large to show",
};
/** @type {Record<string, string>} */
const MODES = { 100644: "a file", 100755: "executable", 120000: "a link", 160000: "a submodule" };
export const NARROW = matchMedia("(width < 900px)");

export function toggleSideBySide() {
  localStorage.setItem("side-by-side", String(!state.prefersSideBySide));
  update({ prefersSideBySide: !state.prefersSideBySide });
}

/** @param {Review} review @param {Job} job */
export function changesView(review, job) {
  const { diff } = review;
  const files = diff?.files ?? [];
  const total = (/** @type {"insertions" | "deletions"} */ key) =>
    files.reduce((sum, each) => sum + each.facts[key], 0);
  const layout = (/** @type {string} */ label, /** @type {boolean} */ isSideBySide) => {
    const isChosen = isSideBySide === state.prefersSideBySide;
    return h("button", { "aria-pressed": isChosen, onclick: () => isChosen || toggleSideBySide() }, label);
  };
  const header = h(
    "header.section-head",
    null,
    h("h2", null, "Changes"),
    diff?.summary && changeSize(diff.summary.file_count, total("insertions"), total("deletions")),
    diff?.commit && h("code.muted", { title: "The commit that your acts will name" }, short(diff.commit)),
    h("span.end"),
    sinceView(review),
    h(
      "div.segments.wide-only",
      { role: "group", "aria-label": "Layout" },
      layout("Unified", false),
      layout("Side by side", true),
    ),
  );
  const isSideBySide = state.prefersSideBySide && !NARROW.matches;
  const body = h(
    "div.changes-body",
    null,
    files.length > 1 && indexView(review, job),
    filesView(review, job, isSideBySide),
  );
  return h("section.changes", { key: "changes", "aria-label": "Changes" }, header, body);
}

/** @param {Review} review */
function sinceView(review) {
  const { earlierCommits, since } = review;
  if (earlierCommits.length === 0 && !since) return null;
  const onchange = (/** @type {Event & {target: HTMLSelectElement}} */ { target }) => review.showDiff(target.value);
  const option = (/** @type {string} */ value, /** @type {string} */ label) =>
    h("option", { key: value, value, selected: value === since ? "" : null }, label);
  const earlier = earlierCommits.map(({ commit, attempts }) =>
    option(commit, `Since attempt ${attempts} (${short(commit)})`),
  );
  const isListed = !since || earlierCommits.some(({ commit }) => commit === since);
  const options = [option("", "All changes"), earlier, !isListed && option(since, `Since ${short(since)}`)];
  return h("select", { key: "since", "aria-label": "Which changes", onchange }, options);
}

/**
 * They are about the job as it now is, so they would be misplaced on an older diff.
 * @param {Review} review
 * @param {Job} job
 */
const marksIn = (review, job) => (review.hasMoved ? new Map() : marksOf(job.proof));

/** @param {ChangedFile[]} files */
const byRole = (files) => [...Map.groupBy(files, (file) => file.facts.role)];

/** @param {Review} review @param {Job} job */
function indexView(review, job) {
  const marks = marksIn(review, job);
  /** @param {ChangedFile} file */
  function entry({ facts }) {
    const [tone, viewed] = [marks.get(facts.path)?.[0].tone, isViewed(job.job_id, facts)];
    return kept(facts, [tone, viewed], () => entryView(facts, tone, viewed));
  }
  /** @param {FileDiff} facts @param {string | undefined} tone @param {boolean} viewed */
  function entryView(facts, tone, viewed) {
    const [, folder, name] = /^(.*\/)?(.*)$/s.exec(facts.path) ?? [];
    const props = { title: facts.path, "data-viewed": viewed, onclick: () => showInDiff(review, facts.path) };
    return h(
      "li",
      { key: facts.path },
      h(
        "button",
        props,
        h("span.kind", { "data-kind": facts.kind }, facts.old_path ? "R" : KIND_LETTERS[facts.kind]),
        h("span.path", null, name, folder && h("span.muted", null, ` ${folder}`)),
        tone && h("span.dot", { "data-tone": tone, title: "The evidence says something about this file" }),
        changeSize(null, facts.insertions, facts.deletions),
      ),
    );
  }
  const groups = byRole(review.diff?.files ?? []).map(([role, files]) => [
    h("h3", { key: role }, ROLE_TITLES[role]),
    h("ul", { key: `${role} files` }, files.map(entry)),
  ]);
  return h("nav.file-index", { key: "index", "aria-label": "Changed files" }, groups);
}

/** @param {Review} review @param {Job} job @param {boolean} isSideBySide */
export function filesView(review, job, isSideBySide) {
  const { diff } = review;
  const note = (/** @type {unknown[]} */ ...words) => h("div.files", { key: "note" }, h("p.empty.panel", null, words));
  if (diff?.fault)
    return note(
      h("span", null, withCode(diff.fault)),
      h("button.button", { onclick: () => review.showDiff(diff.since) }, "Try again"),
    );
  if (!diff?.files || !diff.summary) return note(spinner(), "Loading the diff");
  if (diff.files.length === 0 && diff.since) return note("Nothing has changed since then.");
  if (diff.files.length === 0) return note(hasStopped(job) ? "It changed nothing." : "Nothing is committed yet.");
  const marks = marksIn(review, job);
  const groups = byRole(diff.files).map(([role, files]) => [
    h("h3.role", { key: role }, ROLE_TITLES[role], h("span.muted", null, ` ${count(files.length, "file")}`)),
    files.map((file) => keptFileView(job, diff, file, marks.get(file.facts.path) ?? [], isSideBySide)),
  ]);
  const unlisted = diff.summary.file_count - diff.files.length;
  const rest =
    unlisted > 0 && h("p.empty", null, `${count(unlisted, "more file")} changed.`, gitCommand(job, diff, "--stat"));
  return h("div.files", { key: `${diff.tree} ${diff.since}` }, groups, rest);
}

/**
 * @param {Job} job
 * @param {Diff} diff
 * @param {ChangedFile} file
 * @param {Mark[]} marks
 * @param {boolean} isSideBySide
 */
function keptFileView(job, diff, file, marks, isSideBySide) {
  const jobId = job.job_id;
  const isOpen = !isViewed(jobId, file.facts);
  const comments = draftOf(jobId).comments.filter((comment) => comment.path === file.facts.path);
  // A new or deleted file has only one side.
  const context = { jobId, file, marks, comments, isSideBySide: isSideBySide && file.facts.kind === "modified" };
  const rest = JSON.stringify([marks, comments, isSideBySide, isOpen, job.acts, file.asked.patch, file.fault]);
  return kept(file, [file.facts, file.chunks, rest], () => fileView(job, diff, context, isOpen));
}

/**
 * @param {Job} job
 * @param {Diff} diff
 * @param {import("./lines.js").Context} context
 * @param {boolean} isOpen
 */
function fileView(job, diff, context, isOpen) {
  const { jobId, file, marks, comments } = context;
  const { facts } = file;
  const toggle = () => toggleViewed(jobId, facts);
  const header = h(
    "header",
    { key: "header" },
    h(
      "button.file-name",
      { "aria-expanded": isOpen, onclick: toggle },
      chevron(),
      h("code", null, facts.old_path && `${facts.old_path} → `, facts.path),
    ),
    describe(facts).map((word) => h("span.chip", null, word)),
    comments.length > 0 && h("span.chip", null, count(comments.length, "comment")),
    changeSize(null, facts.insertions, facts.deletions),
    h("button.viewed", { "aria-pressed": !isOpen, onclick: toggle }, "Viewed"),
  );

  /** @param {MouseEvent & {target: HTMLElement}} event */
  function onclick({ target }) {
    const [side, number] = target.dataset.at?.split(" ") ?? [];
    if (side === "old" || side === "new") startComment(job, file, side, Number(number));
  }
  const body = isOpen && [
    h(
      "div",
      { key: "marks" },
      marks
        .filter((mark) => !mark.line || !file.lineAt("new", mark.line))
        .map(placed)
        .map(markView),
    ),
    file.hunks.length > 0 ? h("div.lines", { key: "lines", onclick }, linesView(context)) : foldView(job, diff, file),
  ];
  return h("article.file", { key: `file ${facts.path}`, "data-job": jobId, "data-path": facts.path }, header, body);
}

/** For a mark that is shown away from its line. @param {Mark} mark */
const placed = (mark) => (mark.line ? { ...mark, text: `Line ${mark.line}: ${mark.text}` } : mark);

/** @param {FileDiff} facts */
function describe({ kind, old, new: now }) {
  if (kind === "deleted") return ["deleted"];
  const isPlain = kind === "added" ? now.mode === "100644" : now.mode === old.mode;
  const mode = kind === "added" ? MODES[now.mode] : `${MODES[old.mode]} → ${MODES[now.mode]}`;
  return [...(kind === "added" ? ["new"] : []), ...(isPlain ? [] : [mode])];
}

/** @param {Job} job @param {Diff} diff @param {ChangedFile} file */
function foldView(job, diff, file) {
  const { fold, old, new: now, kind, path } = file.facts;
  if (!fold) return h("p.fold", { key: "fold" }, kind === "modified" ? "Its content is the same." : "It is empty.");
  const sizes = [old, now].filter((version) => version.mode).map((version) => bytes(version.size_bytes));
  const unfold = h("button.button", { onclick: () => diff.unfold([file]) }, "Show it");
  const canLoad = fold !== "binary" && fold !== "too_large";
  return h(
    "div.fold",
    { key: "fold" },
    h("span", null, `${FOLDS[fold]}, ${sizes.join(" → ")}.`),
    canLoad && (file.asked.patch ? spinner() : unfold),
    fold === "too_large" && gitCommand(job, diff, "--", path),
    file.fault && h("span.error", null, file.fault),
  );
}

/** @param {Job} job @param {Diff} diff @param {...string} more */
function gitCommand(job, { summary }, ...more) {
  return command(
    shellLine("git", "-C", job.project, "diff", short(summary?.old ?? ""), short(summary?.new ?? ""), ...more),
  );
}
