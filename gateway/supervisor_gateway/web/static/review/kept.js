// @ts-check
// The whole page is described again at every keystroke. With thousands of lines or files that would be slow.

/** @type {WeakMap<object, {inputs: unknown[], view: unknown}>} */
const views = new WeakMap();

/**
 * The view that was last made for `owner`, while its inputs are the very same. Drawing then skips it at once.
 * @param {object} owner
 * @param {unknown[]} inputs
 * @param {() => unknown} make
 */
export function kept(owner, inputs, make) {
  const last = views.get(owner);
  if (last?.inputs.every((input, position) => input === inputs[position])) return last.view;
  const view = make();
  views.set(owner, { inputs, view });
  return view;
}
