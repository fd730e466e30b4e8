// @ts-check
// What the page calls a job. One that nobody named has its id for a name, which the list does not show.

const MENTIONED_CHARS = 50;

/** A job with no name is known by its task. @param {Row} job */
export const firstLine = (job) => job.prompt.trim().split("\n", 1)[0];

/** For a heading. @param {Row} job */
export const heading = (job) => (job.is_named ? job.name : firstLine(job));

/** For use inside a sentence. @param {Row} job */
export function mention(job) {
  if (job.is_named) return job.name;
  const characters = [...firstLine(job).replace(/\.$/, "")];
  const ellipsis = characters.length > MENTIONED_CHARS ? "…" : "";
  return `“${characters.slice(0, MENTIONED_CHARS).join("")}${ellipsis}”`;
}
