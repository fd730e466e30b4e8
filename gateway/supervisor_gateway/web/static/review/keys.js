// @ts-check
// The keyboard. No single key changes a job: one that leads to an act only moves the focus to its button.

import { h } from "../js/dom.js";
import { toggleSideBySide } from "./diff/files.js";
import { all, bring, markViewedAndGoOn, neighbour, stepFile, stepLine } from "./diff/navigation.js";
import { amendRoute, go, isOnList } from "./route.js";
import { state, update } from "./state.js";
import { dialogView } from "./views/dialogs.js";
import { adjacentJob } from "./views/job.js";
import { openNewJob } from "./views/new_job.js";

/** @typedef {[key: string, does: string, run: () => unknown]} Binding */

/** @type {Binding[]} */
const ON_THE_LIST = [
  ["j", "Next job", () => stepRow(1)],
  ["k", "Previous job", () => stepRow(-1)],
  ["/", "Search. Enter opens the first match.", () => focus("#find")],
  ["m", "Go to Merge proven", () => focus("#merge-proven")],
  ["n", "New job", openNewJob],
  ["Escape", "Clear the search and filters", () => amendRoute({ search: "", group: "", project: "" })],
];

/** @type {Binding[]} */
const ON_A_JOB = [
  ["]", "Next job", () => stepJob(1)],
  ["[", "Previous job", () => stepJob(-1)],
  ["u", "Back to the list", () => go(state.listRoute)],
  ["j", "Next line", () => stepLine(1)],
  ["k", "Previous line", () => stepLine(-1)],
  ["n", "Next file", () => stepFile(1)],
  ["p", "Previous file", () => stepFile(-1)],
  ["c", "Comment on the line", () => all(".gutter:focus")[0]?.click()],
  ["v", "Mark the file as viewed", markViewedAndGoOn],
  ["s", "Unified or side by side", toggleSideBySide],
  ["r", "Write the reply. Ctrl+Enter sends it.", () => focus("#reply")],
  ["m", "Go to Merge. Enter then merges.", () => focus("[id^=merge-]")],
  ["a", "Go to the job's buttons", () => focus(".notice button:enabled, .acts button:enabled")],
];

/** @param {string} selector */
const focus = (selector) => all(selector)[0]?.focus();

/** @param {1 | -1} step */
function stepRow(step) {
  const row = neighbour(all(".row"), step);
  if (row) bring(all(".row-title", row)[0], "nearest");
}

/** @param {1 | -1} step */
function stepJob(step) {
  const job = adjacentJob(step);
  if (job) go({ job });
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  // Many layouts type [ and ] with AltGr or Option.
  const isShortcut = event.metaKey || ((event.ctrlKey || event.altKey) && /^\w/.test(event.key));
  if (state.dialog || isShortcut || !(event.target instanceof HTMLElement)) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // The arrows scroll, unless the focus is on something that they can step from.
  const arrow = event.target.matches(".gutter, .row-title") && { ArrowDown: "j", ArrowUp: "k" }[event.key];
  const binding = (isOnList() ? ON_THE_LIST : ON_A_JOB).find(([key]) => key === (arrow || event.key));
  const run = event.key === "?" ? openHelp : binding?.[2];
  if (!run) return;
  event.preventDefault();
  run();
}

export function openHelp() {
  /** @param {string} title @param {Binding[]} bindings */
  function table(title, bindings) {
    const rows = bindings.map(([key, does]) => [
      h("dt", null, h("kbd", null, key.replace("Escape", "Esc"))),
      h("dd", null, does),
    ]);
    return h("div", null, h("h3", null, title), h("dl.keys", null, rows));
  }
  update({
    dialog: () =>
      dialogView({ title: "Keys" }, h("div.fields", null, table("The list", ON_THE_LIST), table("A job", ON_A_JOB))),
  });
}
