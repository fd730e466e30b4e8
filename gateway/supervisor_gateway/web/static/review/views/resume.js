// @ts-check
// Setting a job going again, with other settings if need be.

import { h } from "../../js/dom.js";
import { actOn, commitOnScreen } from "../acts.js";
import { mention } from "../names.js";
import { state, update } from "../state.js";
import { closeDialog, dialogView, field } from "./dialogs.js";
import { failureView } from "./outcomes.js";

const AUTHORITIES = ["read-only", "ask", "edit", "full"];

/** @param {Job} job */
export function openResume(job) {
  const commit = commitOnScreen(job);
  /** Only what differs from these is sent. @type {Record<string, string>} */
  const current = { check: job.check.command ?? "", setup: job.setup.command ?? "", authority: job.authority };

  /** @param {FormData} fields */
  function onSubmit(fields) {
    // A form turns every line ending into CRLF.
    const typed = [...fields].map(([name, value]) => [name, String(value).replaceAll("\r\n", "\n").trim()]);
    const changed = typed.filter(([name, value]) => name !== "lift" && value !== (current[name] ?? "").trim());
    const settings = Object.fromEntries(changed.map(([name, value]) => [name, name === "allow" ? [value] : value]));
    actOn(job, "resume", { commit, settings, lift: fields.getAll("lift") }, { onDone: closeDialog });
  }

  /** @param {string} name @param {string} placeholder */
  const input = (name, placeholder) =>
    h("input", { name, placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  /** @param {string} name */
  const commandBox = (name) => h("textarea.mono", { name, rows: 1, spellcheck: "false" }, current[name]);
  const authorities = AUTHORITIES.map((value) => h("option", { selected: value === job.authority ? "" : null }, value));
  const refusals = [...new Set(job.refused.map(({ flag }) => flag))]
    .filter(Boolean)
    .map((flag) =>
      h("label.tick", null, h("input", { type: "checkbox", name: "lift", value: flag }), h("code", null, flag)),
    );

  function view() {
    const failure = state.failures.get(job.job_id);
    return dialogView(
      { title: `Resume ${mention(job)}`, submit: "Resume", isOff: state.acting.has(job.job_id), onSubmit },
      h("p.muted", null, "It gets fresh attempts and time. What you leave alone stays as it is."),
      refusals.length > 0 && h("fieldset", null, h("legend", null, "Allow what it was refused"), refusals),
      field("Check", commandBox("check")),
      field("Set-up", commandBox("setup")),
      h(
        "div.fields",
        null,
        field("Agent", input("agent", job.agent)),
        field("Model", input("model", job.model ?? "")),
        field("Profile", input("profile", "")),
        field("Authority", h("select", { name: "authority" }, authorities)),
        field("Also allow", input("allow", "npm install")),
        field("Check timeout", input("check_timeout", "30m")),
        field("Most attempts", input("max_attempts", "")),
        field("Most tokens", input("max_tokens", "")),
        field("Most cost, in dollars", input("max_cost", "")),
        field("Deadline", input("deadline", "2h")),
      ),
      failure && failureView(job.job_id, { error: failure.error }),
    );
  }
  state.failures.delete(job.job_id);
  update({ dialog: view });
}
