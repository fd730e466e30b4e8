// @ts-check
// The candidates for one task, side by side and best first.

import { h } from "../../js/dom.js";
import { count, joined } from "../../js/format.js";
import { filesView } from "../diff/files.js";
import { linkTo } from "../route.js";
import { state } from "../state.js";
import { mergeButtons } from "./buttons.js";
import { backLink, claimView, evidencePanel, taskView, waitingView } from "./job.js";
import { movedView } from "./needs.js";
import { jobFailureView, progressOf, progressView } from "./outcomes.js";
import { changeSize, cost, standing } from "./parts.js";

export function compareView() {
  const loaded = state.reviews.flatMap((review) => (review.job ? [{ review, job: review.job }] : []));
  if (loaded.length === 0) return waitingView(state.reviews[0]);
  const columns = loaded
    .sort((a, b) => (a.job.rank ?? 0) - (b.job.rank ?? 0))
    .map(({ review, job }) => columnView(review, job));
  const title = h(
    "div.job-title",
    null,
    h("h1", { tabindex: -1 }, count(state.reviews.length, "candidate")),
    h("span.muted", null, "Merging one retires the others."),
  );
  return h(
    "div.job-page",
    { key: "compare" },
    h("header.job-head", null, h("div.job-bar", null, backLink(), title)),
    h("div.job-body", null, taskView(loaded[0].job), h("div.candidates", null, columns)),
  );
}

/** @param {import("../review.js").Review} review @param {Job} job */
function columnView(review, job) {
  const progress = progressOf(job);
  const head = h(
    "header.panel.panel-body",
    null,
    h(
      "div.job-title",
      null,
      h("h2", null, h("a", { href: linkTo({ job: job.job_id }) }, `${job.rank ?? 1}. ${job.name}`)),
      standing(job),
    ),
    h(
      "p.muted",
      null,
      changeSize(job.file_count, job.git.insertions, job.git.deletions),
      " · ",
      joined(job.model ?? job.agent, count(job.attempts, "attempt"), cost(job)),
    ),
    h("div.buttons", null, mergeButtons(job), progress && progressView(progress)),
    jobFailureView(job),
    movedView(review, job),
  );
  return h(
    "article.candidate",
    { key: job.job_id, "aria-label": job.name },
    head,
    claimView(review, job),
    evidencePanel(review, job),
    filesView(review, job, false),
  );
}
