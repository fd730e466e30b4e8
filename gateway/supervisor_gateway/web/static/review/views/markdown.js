// @ts-check
// An agent's Markdown, from the tree that the server makes of it. No text is ever parsed as HTML.

import { h } from "../../js/dom.js";

const TAGS = new Set("p ul ol li blockquote pre code em strong s hr br table thead tbody tr th td".split(" "));
const HEADING = /^h[1-6]$/;

/** @param {MarkdownNode[]} nodes */
export const markdownView = (nodes) => h("div.markdown", null, nodes.map(nodeView));

/** @param {MarkdownNode} node @returns {unknown} */
function nodeView(node) {
  if (typeof node === "string") return node;
  const { tag, href, start } = node;
  const children = node.children.map(nodeView);
  if (href) return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  // All alike, so that an agent's heading cannot pass for one of the page's.
  if (HEADING.test(tag)) return h("p.heading", null, children);
  return h(TAGS.has(tag) ? tag : "span", { start }, children);
}
