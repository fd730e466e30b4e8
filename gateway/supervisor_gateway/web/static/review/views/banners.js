// @ts-check
// What the page as a whole has to say: that it is out of touch, that it cannot act, and what has just been done.

import { h } from "../../js/dom.js";
import { clock, serverLine } from "../../js/format.js";
import { command } from "../../js/views/parts.js";
import { linkTo } from "../route.js";
import { state } from "../state.js";
import { withCode } from "./parts.js";

/** Through a tunnel, this page's port need not be the server's. */
function reviewCommand() {
  const isDirect = ["127.0.0.1", "localhost", "[::1]"].includes(location.hostname);
  const line = serverLine("review").replace("switchboard", "agent-supervisor");
  return command(isDirect ? line : `agent-supervisor review --public-url ${location.origin}`);
}

/**
 * @param {string} tone
 * @param {string} lead
 * @param {unknown} words
 * @param {boolean} [withCommand]
 */
function banner(tone, lead, words, withCommand = true) {
  return h(
    "div.trouble",
    { "data-tone": tone },
    h("strong", null, withCode(lead)),
    h("span", null, words),
    withCommand && reviewCommand(),
  );
}

export function bannerView() {
  const { trouble, access, seenMs, linkFault } = state;
  if (trouble) {
    const asOf = seenMs > 0 ? `This is how things stood at ${clock(seenMs)}. ` : "";
    return banner("bad", trouble.message, `${asOf}Your drafts are kept. Trying again.`, trouble.isLost);
  }
  if (!access) return null;
  if (!access.may_act)
    return banner(
      "warn",
      linkFault ? "This link has been used, or has expired." : "This page only watches.",
      "To act, run:",
    );
  if (!access.has_environment)
    return banner("warn", "The server has restarted, and holds no keys.", "Before you can act, run:");
  return null;
}

/** In place of the jobs, for a browser with no token. */
export function gateView() {
  const title = state.linkFault ? "This link has been used, or has expired" : "This browser has not been let in";
  const how = "A link works once, within ten minutes. For a new one, run:";
  return h("div.empty.gate", { key: "gate" }, h("h1", null, title), h("p", null, how), reviewCommand());
}

export function linkView() {
  if (state.trouble) return h("span.link", { "data-tone": "bad" }, "Reconnecting");
  return state.access && h("span.link", { "data-tone": "good" }, "Live");
}

export function toastsView() {
  return state.toasts.map(({ text, jobId }) =>
    h("p.toast", null, text, jobId && h("a", { href: linkTo({ job: jobId }) }, "Open it")),
  );
}
