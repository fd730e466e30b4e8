// @ts-check
// What has been typed and not sent, and which files have been viewed. Each keystroke is stored in the browser at once.

import { newId } from "./api.js";
import { redraw, toast } from "./state.js";

const DRAFT = "draft:";
const VIEWED = "viewed:";
/** @type {Draft} */
const EMPTY = { text: "", comments: [], answers: {}, requestId: "" };

/** Parsed once, and all that there is if the browser refuses to store it. @type {Map<string, any>} */
const cache = new Map();
let hasWarned = false;

addEventListener("storage", ({ key }) => {
  // Another tab has changed it.
  if (key && cache.delete(key)) redraw();
});

/**
 * @template T
 * @param {string} key
 * @param {T} empty
 * @returns {T}
 */
export function stored(key, empty) {
  if (!cache.has(key)) {
    try {
      cache.set(key, JSON.parse(localStorage.getItem(key) ?? "null"));
    } catch {
      cache.set(key, null);
    }
  }
  return cache.get(key) ?? empty;
}

/**
 * Null removes it.
 * @param {string} key
 * @param {unknown} value
 */
export function store(key, value) {
  cache.set(key, value);
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(value));
  } catch {
    if (!hasWarned) toast("This browser's storage is full, so your draft would not survive a reload.");
    hasWarned = true;
  }
  return redraw();
}

/** @param {string} jobId */
export const draftOf = (jobId) => stored(DRAFT + jobId, EMPTY);

/** @param {string} jobId @param {Partial<Draft>} changes */
export const editDraft = (jobId, changes) =>
  store(DRAFT + jobId, { ...draftOf(jobId), ...changes, requestId: newId() });

/** @param {string} jobId */
export const clearDraft = (jobId) => store(DRAFT + jobId, null);

/** @param {LineComment} comment */
export const keyOf = ({ path, side, line, quote }) => JSON.stringify([path, side, line, quote]);

/**
 * Adds it, or replaces the one on the same line.
 * @param {string} jobId
 * @param {LineComment} comment
 */
export function saveComment(jobId, comment) {
  const { comments } = draftOf(jobId);
  const position = comments.findIndex((each) => keyOf(each) === keyOf(comment));
  return editDraft(jobId, { comments: position < 0 ? [...comments, comment] : comments.with(position, comment) });
}

/** @param {string} jobId @param {LineComment} comment */
export function removeComment(jobId, comment) {
  return editDraft(jobId, { comments: draftOf(jobId).comments.filter((each) => keyOf(each) !== keyOf(comment)) });
}

/** @param {Draft} draft */
export const writtenComments = (draft) => draft.comments.filter((each) => each.text.trim());

/** All of the draft, as the one message that the agent gets. Empty if there is nothing to send. @param {Job} job */
export function replyText(job) {
  const draft = draftOf(job.job_id);
  const answers = job.questions
    .filter((question) => question.options.includes(draft.answers[question.text]))
    .map(({ text }) => (job.questions.length > 1 ? `${text}\n${draft.answers[text]}` : draft.answers[text]));
  const comments = writtenComments(draft)
    .toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line)
    .map(({ path, side, line, quote, text }) => {
      const place = `${path}:${line}${side === "old" ? " (a line that you removed)" : ""}`;
      return `${place}\n> ${quote}\n${text.trim()}`;
    });
  const lead = comments.length > 0 ? "Comments on your change:" : "";
  return [...answers, draft.text.trim(), lead, ...comments].filter(Boolean).join("\n\n");
}

/** A file is viewed only as it was then. @param {FileDiff} file */
const versionOf = (file) => `${file.path} ${file.old.object_id} ${file.new.object_id}`;

/** @param {string} jobId @returns {string[]} */
const viewedIn = (jobId) => stored(VIEWED + jobId, []);

/** @param {string} jobId @param {FileDiff} file */
export const isViewed = (jobId, file) => viewedIn(jobId).includes(versionOf(file));

/** @param {string} jobId @param {FileDiff} file */
export function toggleViewed(jobId, file) {
  const others = viewedIn(jobId).filter((each) => each !== versionOf(file));
  return store(VIEWED + jobId, isViewed(jobId, file) ? others : [...others, versionOf(file)]);
}

/** For a job that was landed or discarded here. @param {string} jobId */
export const forgetViewed = (jobId) => store(VIEWED + jobId, null);
