// @ts-check
// Sorting and filtering the list.

/** In the order that they are shown. The server says which one a job is in. */
export const GROUPS = [
  { key: "needs_you", title: "Needs you", tone: "ask" },
  { key: "not_done", title: "Not done", tone: "bad" },
  { key: "suspect", title: "Suspect", tone: "bad" },
  { key: "proven", title: "Proven", tone: "good" },
  { key: "passes", title: "Passes", tone: "warn" },
  { key: "unchecked", title: "No check", tone: "warn" },
  { key: "running", title: "Running", tone: "live" },
  { key: "queued", title: "Queued", tone: "idle" },
  { key: "cancelled", title: "Cancelled", tone: "idle" },
  { key: "landed", title: "Landed", tone: "idle" },
];

const POSITIONS = new Map(GROUPS.map((group, position) => [group.key, position]));

/** @param {Row} row */
const positionOf = (row) => POSITIONS.get(row.group) ?? GROUPS.length;

/**
 * Every word must occur somewhere.
 * @param {Row} row
 * @param {string} search
 */
function matches(row, search) {
  const { name, job_id, prompt, reason, project, agent, status, proof, git } = row;
  const text = [
    name,
    job_id.slice(0, 8),
    prompt,
    reason,
    projectName(project),
    agent,
    status,
    proof.grade,
    ...git.changed,
  ];
  const lower = text.join("\n").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => lower.includes(word));
}

/** @param {Row[]} rows @param {Route} filters */
export function filtered(rows, { search, group, project }) {
  return rows.filter(
    (row) =>
      (!group || row.group === group) && (!project || row.project === project) && (!search || matches(row, search)),
  );
}

/** By project, by group within each, and then as they were queued. @param {Row[]} rows */
export function arranged(rows) {
  const byProject = [...Map.groupBy(rows, (row) => row.project)].sort(([a], [b]) => a.localeCompare(b));
  return byProject.map(([project, own]) => ({ project, rows: own.toSorted((a, b) => positionOf(a) - positionOf(b)) }));
}

/** @param {Row[]} rows @param {Route} filters */
export function idsInOrder(rows, filters) {
  return arranged(filtered(rows, filters)).flatMap((each) => each.rows.map((row) => row.job_id));
}

/** @param {string} path */
export const projectName = (path) => path.split("/").findLast(Boolean) ?? path;

/** Of the candidates for one task, only the best. @param {Row[]} rows */
export function provenAndWaiting(rows) {
  return rows.filter((row) => row.group === "proven" && row.acts.includes("merge") && (row.rank ?? 1) <= 1);
}
