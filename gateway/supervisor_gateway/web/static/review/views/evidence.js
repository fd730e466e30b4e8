// @ts-check
// What the supervisor itself saw. Nothing here is the agent's word, and the reviewer's is labelled as an opinion.

import { h } from "../../js/dom.js";
import { count, spoken } from "../../js/format.js";
import { titleOf, toneOf } from "../diff/marks.js";
import { showInDiff } from "../diff/navigation.js";
import { badge, folding, hasStopped, outputView, withCode } from "./parts.js";

/** @import { Review } from "../review.js" */

const MEANINGS = {
  proven: "A test needs this change, none was weakened, and the results repeat on clean checkouts.",
  passes: "The check passes, but that does not prove this change.",
  suspect: "There is evidence against this work.",
};
// Whether sound work passes the check in each trial. The base may do either.
/** @type {Record<string, boolean>} */
const SHOULD_PASS = { whole: true, old_tests: true, without_change: false, names_only: false, planted_failure: false };
/** @type {[TestChange, string][]} */
const TEST_CHANGES = [
  ["broken", "bad"],
  ["gone", "bad"],
  ["skipped", "warn"],
  ["flaky", "warn"],
  ["fixed", "good"],
  ["added", "good"],
  ["known_failures", "idle"],
];

/** @param {Review} review @param {Job} job */
export function evidenceView(review, job) {
  const { proof } = job;
  const findings = proof.findings.filter(({ kind }) => !["objection", "not_reviewed", "untested"].includes(kind));
  return [
    gradeView(job),
    part(
      "Findings",
      findings.map((finding) => findingView(review, finding)),
    ),
    part(
      "Look at",
      warnings(job).map((words) => h("p", null, withCode(words))),
    ),
    part("Reviewer's opinion", opinionView(review, proof)),
    part("Check", runsView(review, job)),
    part("Trials, each on a clean checkout", trialsView(review, proof)),
    part("Tests", testsView(review, proof)),
    part("Untested changes", untestedView(review, proof)),
    part("Refused", job.refused.map(refusalView)),
  ];
}

/**
 * Left out if it is empty.
 * @param {string} title
 * @param {unknown[]} items
 */
function part(title, items) {
  return items.some(Boolean) && h("div.part", { key: title }, h("h3", null, title), items);
}

/** @param {Job} job */
function gradeView(job) {
  const { grade } = job.proof;
  return h("p.grade", { key: "grade" }, badge(grade === "none" ? "no grade" : grade), h("span", null, meaningOf(job)));
}

/** @param {Job} job */
function meaningOf(job) {
  if (job.proof.grade !== "none") return MEANINGS[job.proof.grade];
  if (!job.check.command) return "There is no check, so nothing has tested this work.";
  if (!hasStopped(job)) return "It is not graded yet.";
  return job.check.passed ? "It stopped before it was graded." : "Its work has not passed the check.";
}

/** @param {Review} review @param {string} path @param {number} line */
function placeView(review, path, line) {
  const label = line ? `${path}:${line}` : path;
  const isInDiff = review.diff?.files?.some((file) => file.facts.path === path);
  return isInDiff
    ? h("button.place", { onclick: () => showInDiff(review, path, line) }, label)
    : h("code.muted", null, label);
}

/** @param {Review} review @param {Finding} finding */
function findingView(review, finding) {
  const places = finding.paths.map((path, position) => placeView(review, path, position === 0 ? finding.line : 0));
  const title = finding.kind !== "objection" && h("strong", null, titleOf(finding));
  return h(
    "div.found",
    { "data-tone": toneOf(finding) },
    title,
    h("p.words", null, withCode(finding.detail)),
    h("p.places", null, places),
  );
}

/** @param {Job} job */
function warnings({ git, amendments, forced }) {
  return [
    ...git.protected_changed.map((path) => `A protected path changed: ${path}`),
    ...git.not_committed.map((path) => `Made or edited, but not on the branch: ${path}`),
    ...git.changed_by_set_up.map((path) => `Left out, as changed by the set-up or Git's settings: ${path}`),
    ...git.remarks,
    ...amendments.map(
      ({ setting, before, after }) => `--${setting} was changed from ${quoted(before)} to ${quoted(after)}.`,
    ),
    ...(forced ? ["It was merged by force, with no check."] : []),
  ];
}

/** @param {string} value */
const quoted = (value) => (value ? `\`${value}\`` : "nothing");

/** @param {Review} review @param {Proof} proof */
function opinionView(review, { review: opinion }) {
  if (!opinion) return [];
  const summary = !opinion.is_over
    ? "is reading it."
    : opinion.summary || (opinion.findings.length ? "" : "No objection.");
  return [
    h("p.words", null, h("span.muted", null, `${opinion.reviewer}${opinion.is_over ? ":" : ""} `), summary),
    opinion.findings.map((finding) => findingView(review, finding)),
  ];
}

/**
 * @param {Review} review
 * @param {{key: string, title: unknown, outcome: string, tone: string, isOpen?: boolean}} row
 * @param {{effect_id: string | null, output: string | null}} run
 */
function runView(review, { key, title, outcome, tone, isOpen }, run) {
  const summary = [h("span.what", null, title), h("span.outcome", { "data-tone": tone }, outcome)];
  return folding(review, { key, isOpen }, summary, () =>
    outputView(review.wholeOutput(run.effect_id) || run.output || ""),
  );
}

/** @param {number | null} exitCode */
const failure = (exitCode) => (exitCode === null ? "timed out" : `failed (exit ${exitCode})`);

/** @param {Review} review @param {Job} job */
function runsView(review, { check, setup }) {
  /** @param {string} key @param {Run} run @param {string} more */
  const ran = (key, run, more) => {
    const title = [key === "set-up" && "Set-up: ", h("code", null, run.command)];
    const outcome = (run.passed ? "passed" : failure(run.exit_code)) + more;
    return runView(
      review,
      { key, title, outcome, tone: !run.passed ? "bad" : more ? "warn" : "good", isOpen: !run.passed },
      run,
    );
  };
  const passedBefore = check.passed === false ? "It passed before any work." : "It already passed before any work.";
  const before = check.passed_before ? passedBefore : "It failed before any work.";
  return [
    setup.passed === false && ran("set-up", setup, ""),
    check.passed !== null && ran("check", check, check.is_stale ? ", on earlier files" : ""),
    check.command && check.passed === null && h("p", null, h("code", null, check.command), " has not run on its work."),
    check.failing_tests.length > 0 &&
      h("div.found", { "data-tone": "bad" }, h("strong", null, "Failing"), namesView(check.failing_tests)),
    check.passed_before !== null && h("p.muted", null, before),
  ];
}

/** @param {Review} review @param {Proof} proof */
function trialsView(review, { trials, tests }) {
  const tried = trials.filter((trial) => trial.commit && trial.kind !== "without_hunk");
  const hasKnownFailures = Boolean(tests?.known_failures.length);
  const views = tried.map((trial, position) => {
    const isAgain = tried.slice(0, position).some((earlier) => earlier.kind === trial.kind);
    const title = trial.title[0].toUpperCase() + trial.title.slice(1) + (isAgain ? ", again" : "");
    const outcome = outcomeOf(trial, hasKnownFailures ? undefined : SHOULD_PASS[trial.kind]);
    return runView(review, { key: `trial ${position}`, title, ...outcome }, trial);
  });
  const why = "Some tests failed before any work, so each trial is judged test by test, and not by its exit code.";
  return [...views, tried.length > 0 && hasKnownFailures && h("p.muted", null, why)];
}

/** @param {Trial} trial @param {boolean | undefined} shouldPass */
function outcomeOf({ exit_code, set_up_failed }, shouldPass) {
  if (set_up_failed) return { outcome: `set-up ${failure(exit_code)}`, tone: "warn" };
  const hasPassed = exit_code === 0;
  const outcome = hasPassed ? "passed" : failure(exit_code);
  if (shouldPass === undefined) return { outcome, tone: "idle" };
  if (shouldPass) return { outcome, tone: hasPassed ? "good" : "warn" };
  if (hasPassed) return { outcome: "passed, and should not", tone: "warn" };
  return exit_code === null ? { outcome, tone: "idle" } : { outcome: "failed, as it should", tone: "good" };
}

/** @param {string[]} names */
const namesView = (names) =>
  h(
    "ul.names",
    null,
    names.map((name) => h("li", null, h("code", null, name))),
  );

/** @param {Review} review @param {Proof} proof */
function testsView(review, { tests, test_edits }) {
  const changes = TEST_CHANGES.map(([change, tone]) => {
    const names = tests?.[change] ?? [];
    const summary = h("span.outcome", { "data-tone": tone }, `${names.length} ${spoken(change)}`);
    const isOpen = tone === "bad" || (change === "fixed" && names.length <= 3);
    return names.length > 0 && folding(review, { key: `tests ${change}`, isOpen }, summary, () => namesView(names));
  });
  // A report lists the added ones better than their source does.
  const edits = test_edits
    .filter(({ kind }) => kind !== "added" || !tests)
    .map(({ kind, path, name, before, after }, position) => {
      const summary = [
        h("code.what", null, name || path),
        h("span.outcome", { "data-tone": kind === "added" ? "good" : "warn" }, kind),
      ];
      return folding(review, { key: `edit ${position}` }, summary, () => [
        h("p.places", null, placeView(review, path, 0)),
        before && h("pre.expectation.removed", { "aria-label": "Before" }, before),
        after && h("pre.expectation.added", { "aria-label": "After" }, after),
      ]);
    });
  return [...changes, ...edits, tests && h("p.muted", null, `${count(tests.passed, "test")} passed.`)];
}

/** @param {Review} review @param {Proof} proof */
function untestedView(review, { untested, untried_hunks }) {
  return [
    untested.length > 0 &&
      h(
        "p.places",
        null,
        untested.map(({ path, line }) => placeView(review, path, line)),
      ),
    untried_hunks > 0 && h("p.muted", null, `The search ended with ${count(untried_hunks, "hunk")} not tried.`),
  ];
}

/** @param {Job["refused"][number]} refusal */
function refusalView({ summary, flag, block }) {
  const way = flag && h("p.muted", null, h("code.inline", null, flag), " would allow it.");
  return h(
    "div.found",
    { "data-tone": "warn" },
    h("p", null, block.kind && "By the sandbox: ", h("code.words", null, summary)),
    way,
  );
}
