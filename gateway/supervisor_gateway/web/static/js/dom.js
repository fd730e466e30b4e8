// Views describe what should be on the page, and `patch` changes only what differs. Nodes that stay are not touched,
// which is what keeps scroll, focus and selection. A string only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "path"]);
// Controls, and the invisible marks that reorder or hide what a person reads.
const UNSAFE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;

const described = new WeakMap();

/** `h("li.row", {key, title, onclick}, ...children)`. Arrays are flattened, and empty children are left out. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...rest } = props ?? {};
  if (classes.length) rest.class = classes.join(" ");
  return { tag, key, props: rest, children };
}

export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, children);
  // A node that is moved loses the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function patchChildren(parent, children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  const keyed = new Map();
  const unkeyed = [];
  for (let node = parent.firstChild; node; node = node.nextSibling) {
    const key = described.get(node)?.key;
    if (key === undefined) unkeyed.push(node);
    else keyed.set(key, node);
  }
  const nodes = wanted.map((child) => {
    const old = child.key === undefined ? unkeyed.shift() : keyed.get(child.key);
    keyed.delete(child.key);
    return child.tag ? patchElement(old, child) : patchText(old, String(child));
  });
  arrange(parent, nodes);
}

function arrange(parent, nodes) {
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // One node that has moved down must not make all the others move up.
    if (node !== next && node === next?.nextSibling) next = node;
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchText(node, text) {
  const shown = text.replace(UNSAFE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
  if (node?.nodeType !== Node.TEXT_NODE) return document.createTextNode(shown);
  if (shown.startsWith(node.data)) {
    if (shown !== node.data) node.appendData(shown.slice(node.length));
  } else {
    node.data = shown;
  }
  return node;
}

function patchElement(old, { tag, key, props, children }) {
  const node = old?.localName === tag ? old : create(tag);
  const before = described.get(node)?.props ?? {};
  for (const name in before) if (!(name in props)) setProp(node, name, null);
  for (const name in props) if (props[name] !== before[name]) setProp(node, name, props[name]);
  described.set(node, { key, props });
  patchChildren(node, children);
  return node;
}

function create(tag) {
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function setProp(node, name, value) {
  if (name.startsWith("on")) node[name] = value;
  else if (value === null || value === undefined) node.removeAttribute(name);
  else node.setAttribute(name, value);
}
