// The tree of agent CLIs on this machine, and a chip for each harness that has one running.

import { h } from "../dom.js";
import { age, joined } from "../format.js";
import { lookOf } from "../states.js";
import { heading, icon, linkTo } from "./parts.js";

export const WRAPPER = "agent_dispatch";
const ENDED_SHOWN = 20;

export function harnessesView({ forest }) {
  const families = Object.entries(forest?.counts.totals ?? {}).filter(([name, live]) => name !== "live" && live);
  return families.sort().map(([name, live]) => h("li.chip", { key: name }, name, " ", h("strong", null, live)));
}

export function agentsView({ forest, forestTrouble }) {
  const roots = agentsAmong(forest?.roots ?? []);
  const refusal = forestTrouble?.lost === false && forestTrouble.message;
  return [
    heading("CLI sessions", forest && h("span.muted.end", null, `${forest.counts.totals.live} live`)),
    refusal && h("p.empty", { key: "refusal" }, refusal),
    roots.length > 0 && h("div.scroller", { key: "tree", tabindex: 0 }, branch(roots)),
    forest && !roots.length && h("p.empty", { key: "none" }, "No agent CLI is running."),
  ];
}

/** A lane's wrapper is on the board already, so the agents under it take its place. Live ones come first. */
function agentsAmong(nodes) {
  const agents = nodes.flatMap((node) => (node.kind === WRAPPER ? agentsAmong(node.children) : [node]));
  const [live, ended] = [agents.filter(hasLife), agents.filter((node) => !hasLife(node))];
  return [...live, ...ended.sort((a, b) => b.ended.localeCompare(a.ended)).slice(0, ENDED_SHOWN)];
}

const hasLife = (node) => !node.ended || node.children.some(hasLife);

const branch = (nodes) => nodes.length > 0 && h("ul.tree", null, nodes.map(nodeView));

function nodeView(node) {
  // That a process has left says nothing of how well it did.
  const status = node.ended_source === "gone" ? "ended" : node.status;
  const look = lookOf(status);
  const name = node.label || (!node.virtual && node.cwd?.split("/").at(-1)) || node.kind;
  const when = node.ended ? `${age(secondsSince(node.ended))} ago` : age(secondsSince(node.started));
  const href = node.lane ? linkTo({ task: node.task, lane: node.lane }) : null;
  const line = h(
    href ? "a.agent" : "div.agent",
    { href, title: joined(node.pid && `pid ${node.pid}`, node.cwd), "data-ended": Boolean(node.ended) },
    h("span.mark", { "data-tone": look.tone }, icon(look.icon)),
    h("span.name", null, name),
    node.model && h("span.chip.model", null, node.model),
    h("span.about", null, joined(node.kind, status, node.phase === "tool" && node.last_tool, when)),
  );
  return h("li", { key: node.id }, line, branch(agentsAmong(node.children)));
}

const secondsSince = (time) => (Date.now() - Date.parse(time)) / 1000;
