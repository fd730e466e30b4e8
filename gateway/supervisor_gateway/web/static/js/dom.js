// Views describe what should be on the page, and `patch` changes only what differs. Nodes that stay are not touched,
// which is what keeps scroll, focus and selection. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
// Controls, and the invisible marks that reorder or hide what a person reads.
const UNSAFE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;

const NO_PROPS = {};
const described = new WeakMap();

/**
 * `h("li.row", {key, title, onclick}, ...children)`. Arrays are flattened, and empty children are left out.
 * @param {string} selector
 * @param {Record<string, unknown> | null} [props]
 * @param {...unknown} children
 */
export function h(selector, props, ...children) {
  return { selector, key: props?.key, props: props ?? NO_PROPS, children: flatten(children, []) };
}

function flatten(children, flat) {
  for (const child of children) {
    if (Array.isArray(child)) flatten(child, flat);
    else if (child || child === 0) flat.push(child);
  }
  return flat;
}

export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, flatten(children, []));
  // A node that is moved loses the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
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
    return child.selector ? patchElement(old, child) : patchText(old, String(child));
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

function patchElement(old, wanted) {
  const last = old && described.get(old);
  if (last && isSame(last, wanted)) return old;
  const [node, before] = last?.selector === wanted.selector ? [old, last.props] : [create(wanted.selector), NO_PROPS];
  const { props } = wanted;
  for (const name in before) if (!(name in props)) setProp(node, name, null);
  for (const name in props) if (props[name] !== before[name] && name !== "key") setProp(node, name, props[name]);
  described.set(node, wanted);
  patchChildren(node, wanted.children);
  return node;
}

/** Comparing descriptions is far cheaper than asking the page. */
function isSame(a, b) {
  if (a === b || !a.selector || !b.selector) return a === b;
  if (a.selector !== b.selector || a.children.length !== b.children.length) return false;
  for (const name in a.props) if (a.props[name] !== b.props[name]) return false;
  for (const name in b.props) if (!(name in a.props)) return false;
  return a.children.every((child, index) => isSame(child, b.children[index]));
}

function create(selector) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  return node;
}

function setProp(node, name, value) {
  if (name.startsWith("on")) node.addEventListener(name.slice(2), dispatch);
  else if (name === "value" && node.matches("input, textarea")) node.value = value ?? "";
  else if (value === null || value === undefined) node.removeAttribute(name);
  else node.setAttribute(name, value);
}

function dispatch(event) {
  described.get(event.currentTarget).props[`on${event.type}`]?.(event);
}
