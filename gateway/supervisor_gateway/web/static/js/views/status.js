// Whether what the page shows is current.

import { h } from "../dom.js";
import { clock, serverLine } from "../format.js";
import { command } from "./parts.js";

export function linkView({ trouble, seenMs, isMock }) {
  if (trouble) return h("span.link", { "data-tone": "bad" }, "Reconnecting");
  if (isMock) return h("span.link", { "data-tone": "idle" }, "Sample data");
  return h("span.link", { "data-tone": seenMs ? "good" : "idle" }, seenMs ? "Live" : "Connecting");
}

export function troubleView({ trouble, seenMs }) {
  if (!trouble) return null;
  return h(
    "div.trouble",
    { "data-tone": "bad" },
    h("strong", null, trouble.lost ? "Lost the server." : trouble.message),
    h("span", null, seenMs > 0 && `This is how things stood at ${clock(seenMs)}. `, "Trying again."),
    trouble.lost && command(serverLine("serve", "--ensure")),
  );
}

export function titleOf({ trouble, inbox }) {
  const lead = trouble ? "offline" : inbox?.length;
  return `${lead ? `(${lead}) ` : ""}Agent Supervisor`;
}
