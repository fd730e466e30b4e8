// @ts-check
// Queuing a job in a project that `init` has set up.

import { h } from "../../js/dom.js";
import { joined } from "../../js/format.js";
import { perform } from "../acts.js";
import { failureOf, get, newId } from "../api.js";
import { store, stored } from "../drafts.js";
import { mention } from "../names.js";
import { mayAct, redraw, state, toast, update } from "../state.js";
import { closeDialog, dialogView, field } from "./dialogs.js";
import { failureView, progressView } from "./outcomes.js";
import { withCode } from "./parts.js";

const KEY = "new-job";
const EMPTY = { project: "", prompt: "", name: "", requestId: "" };
const NO_PROJECT = "No project is set up. Run `agent-supervisor init` in a repository, and it will be offered here.";

/** @type {Project[] | null} */
let projects = null;

export async function openNewJob() {
  if (!mayAct()) return;
  state.failures.delete(KEY);
  update({ dialog: view });
  try {
    projects = await get("projects");
  } catch (error) {
    state.failures.set(KEY, failureOf(error));
  }
  redraw();
}

/** @param {Partial<typeof EMPTY>} changes */
const edit = (changes) => store(KEY, { ...stored(KEY, EMPTY), ...changes, requestId: newId() });

/** @param {Project} project */
async function queue(project) {
  const { prompt, name, requestId } = stored(KEY, EMPTY);
  const body = { project: project.path, prompt, name: name.trim() || null };
  const outcome = await perform(
    { key: KEY, doing: "Queuing", route: "jobs", body, requestId },
    (/** @type {Row[]} */ jobs) => {
      edit({ prompt: "", name: "" });
      closeDialog();
      toast(`Queued ${jobs.map(mention).join(", ")}.`, jobs[0].job_id);
    },
  );
  if (outcome === "refused") edit({});
}

function view() {
  const draft = stored(KEY, EMPTY);
  const failure = state.failures.get(KEY);
  const chosen = projects?.find(({ path }) => path === (draft.project || state.listRoute.project)) ?? projects?.[0];
  /** @param {keyof typeof EMPTY} name */
  const editing = (name) => (/** @type {Event & {target: HTMLInputElement}} */ event) =>
    edit({ [name]: event.target.value });
  const options = projects?.map(({ path }) =>
    h("option", { key: path, selected: path === chosen?.path ? "" : null }, path),
  );
  const settings = joined(chosen?.agent && `Agent: ${chosen.agent}`, chosen?.check && `Check: ${chosen.check}`);
  const isOff = !chosen || !draft.prompt.trim() || state.acting.has(KEY);
  return dialogView(
    { title: "New job", submit: "Queue it", isOff, onSubmit: () => chosen && queue(chosen) },
    field("Task", h("textarea", { rows: 6, value: draft.prompt, oninput: editing("prompt") })),
    chosen && field("Project", h("select", { onchange: editing("project") }, options), settings),
    !projects && !failure && progressView("Reading your projects"),
    projects?.length === 0 && h("p.notice", { "data-tone": "warn" }, h("span", null, withCode(NO_PROJECT))),
    field("Name, if you like", h("input", { value: draft.name, autocapitalize: "off", oninput: editing("name") })),
    state.acting.has(KEY) && progressView("Queuing"),
    failure && failureView(KEY, { error: failure.error }),
  );
}
