// @ts-check
// Every job that is not yet landed or discarded, by project and then by what it needs.

import { h } from "../../js/dom.js";
import { age, count, joined } from "../../js/format.js";
import { actOn, resumeStopped } from "../acts.js";
import { draftOf, writtenComments } from "../drafts.js";
import { GROUPS, arranged, filtered, projectName, provenAndWaiting } from "../groups.js";
import { firstLine } from "../names.js";
import { amendRoute, go, linkTo } from "../route.js";
import { mayAct, state } from "../state.js";
import { confirmMergeProven } from "./dialogs.js";
import { openNewJob } from "./new_job.js";
import { failureFor, failureView, progressOf, progressView } from "./outcomes.js";
import { actButton, changeSize, cost, spinner, standing, withCode } from "./parts.js";

// For the next actions that need the job in front of the person.
/** @type {Record<string, string>} */
const OPENING = { reply_to_job: "Answer", list_approvals: "Decide", read_job_diff: "Read it", resume_job: "Mend it" };
const NO_JOBS = 'No job is waiting. Queue one with New job, or with `agent-supervisor run --detach "TASK"`.';

export function listView() {
  const { rows, route } = state;
  if (!rows) return h("p.empty", { key: "waiting" }, !state.trouble && [spinner(), "Loading"]);
  const shown = filtered(rows, route);
  const failure = state.failures.get("list");
  const clear = h(
    "button.button",
    { onclick: () => amendRoute({ search: "", group: "", project: "" }) },
    "Show all jobs",
  );
  return h(
    "div.list-page",
    { key: "list" },
    toolsView(rows, shown),
    filtersView(filtered(rows, { ...route, group: "" })),
    failure && failureView("list", failure),
    arranged(shown).map(({ project, rows: own }) => projectView(project, own)),
    rows.length === 0 && h("p.empty.panel", null, h("span", null, withCode(NO_JOBS))),
    rows.length > 0 && shown.length === 0 && h("p.empty.panel", null, "No job matches.", clear),
  );
}

/** @param {Row[]} rows @param {Row[]} shown */
function toolsView(rows, shown) {
  const { route } = state;
  const search = h("input", {
    key: "search",
    id: "find",
    type: "search",
    value: route.search ?? "",
    placeholder: "Search jobs  ( / )",
    "aria-label": "Search jobs",
    autocomplete: "off",
    oninput: (/** @type {Event & {target: HTMLInputElement}} */ { target }) => amendRoute({ search: target.value }),
    onkeydown: (/** @type {KeyboardEvent} */ { key }) =>
      key === "Enter" && state.order[0] && go({ job: state.order[0] }),
  });
  const projects = [...new Set(rows.map((row) => row.project))].sort();
  const option = (/** @type {string} */ value) =>
    h(
      "option",
      { key: value, value, title: value, selected: value === (route.project ?? "") ? "" : null },
      value ? projectName(value) : "All projects",
    );
  const onchange = (/** @type {Event & {target: HTMLSelectElement}} */ { target }) =>
    amendRoute({ project: target.value });

  const doing = state.acting.get("list");
  const proven = provenAndWaiting(shown);
  const stopped = rows.filter((row) => row.action?.verb === "resume_stopped_jobs");
  const isOff = Boolean(doing);
  return h(
    "div.tools",
    { key: "tools" },
    h("h1", { tabindex: -1 }, "Jobs"),
    search,
    projects.length > 1 &&
      h("select", { key: "project", "aria-label": "Project", onchange }, ["", ...projects].map(option)),
    h(
      "div.buttons.end",
      { key: "buttons" },
      doing && progressView(doing),
      stopped.length > 1 &&
        actButton(`Resume ${stopped.length} stopped`, resumeStopped, { id: "resume-stopped", isOff }),
      proven.length > 0 &&
        actButton(`Merge ${proven.length} proven…`, () => confirmMergeProven(proven), {
          id: "merge-proven",
          look: "good",
          isOff,
        }),
      actButton("New job", openNewJob, { id: "new-job" }),
    ),
  );
}

/** @param {Row[]} rows */
function filtersView(rows) {
  const byGroup = Map.groupBy(rows, (row) => row.group);
  const chosen = state.route.group;
  const filters = GROUPS.filter(({ key }) => byGroup.has(key) || key === chosen).map(({ key, title, tone }) => {
    const onclick = () => amendRoute({ group: key === chosen ? "" : key });
    return h(
      "button.filter",
      { key, "data-tone": tone, "aria-pressed": key === chosen, onclick },
      h("strong", null, byGroup.get(key)?.length ?? 0),
      ` ${title}`,
    );
  });
  return h("div.filters", { key: "filters", role: "group", "aria-label": "Filter" }, filters);
}

/** @param {string} project @param {Row[]} rows */
function projectView(project, rows) {
  const groups = [...Map.groupBy(rows, (row) => row.group)].map(([key, own]) => {
    const { title, tone } = GROUPS.find((group) => group.key === key) ?? { title: key, tone: "idle" };
    return h(
      "div.group",
      { key, "data-group": key },
      h("h3", { "data-tone": tone }, title, h("span.muted", null, ` ${own.length}`)),
      h("ul", null, own.map(keptRowView)),
    );
  });
  const header = h(
    "header",
    null,
    h("h2", null, projectName(project)),
    h("span.muted.name", null, project),
    h("span.age.end", null, count(rows.length, "job")),
  );
  return h("section.panel.project", { key: project, "aria-label": projectName(project) }, header, groups);
}

/** Most of 500 rows are the same from one update to the next. @type {Map<string, {inputs: string, view: unknown}>} */
const drawn = new Map();

/** @param {Row} row */
function keptRowView(row) {
  const draft = draftOf(row.job_id);
  const now = {
    ago: age(Math.max((Date.now() - row.status_ms) / 1000, 60)),
    progress: progressOf(row),
    failure: failureFor(row)?.error.split("\n")[0] ?? "",
    hasDraft: row.acts.includes("reply") && (writtenComments(draft).length > 0 || draft.text.trim() !== ""),
  };
  const inputs = JSON.stringify([row, now, mayAct()]);
  if (drawn.get(row.job_id)?.inputs !== inputs) drawn.set(row.job_id, { inputs, view: rowView(row, now) });
  return drawn.get(row.job_id)?.view;
}

/** @param {Row} row @param {{ago: string, progress: string, failure: string, hasDraft: boolean}} now */
function rowView(row, { ago, progress, failure, hasDraft }) {
  const href = linkTo({ job: row.job_id });
  const title = h(
    "a.row-title",
    { href },
    row.is_named && h("strong", null, `${row.name} `),
    h("span", null, firstLine(row)),
  );
  const rank =
    row.rank &&
    h(
      "a.chip",
      { href: linkTo({ compare: row.job_id }), title: "Compare the candidates" },
      `${row.rank} of ${row.candidates.length + 1}`,
    );
  return h(
    "li.row",
    { key: row.job_id, "data-job": row.job_id },
    h(
      "div.row-what",
      null,
      title,
      h("p.row-reason", { "data-tone": failure ? "bad" : null }, withCode(failure || row.reason)),
    ),
    h("div.row-standing", null, hasDraft && h("span.chip", null, "draft"), rank, standing(row)),
    h("div.row-size", null, row.file_count > 0 && changeSize(row.file_count, row.git.insertions, row.git.deletions)),
    h("div.row-cost.age", null, joined(cost(row), ago)),
    h("div.row-next", null, progress ? progressView(progress) : nextView(row, href, Boolean(failure))),
  );
}

/** @param {Row} row @param {string} href @param {boolean} hasFailed */
function nextView(row, href, hasFailed) {
  const verb = row.action?.verb ?? "";
  if (hasFailed) return h("a.button", { href }, "See why");
  if (verb === "merge_job")
    return actButton("Merge", () => actOn(row, "merge"), { look: row.proof.grade === "proven" ? "good" : "" });
  if (verb === "resume_stopped_jobs") return actButton("Resume", () => actOn(row, "resume"));
  return verb in OPENING && h("a.button", { href }, OPENING[verb]);
}
