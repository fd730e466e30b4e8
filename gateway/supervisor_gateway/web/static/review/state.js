// @ts-check
// All that the page knows. Whoever changes it calls `redraw`.

const TOAST_MS = 7000;
const TOASTS_AT_ONCE = 3;

export const state = {
  /** @type {Route} */
  route: {},
  /** The list's address as it was left, with its search and filters. @type {Route} */
  listRoute: {},
  /** @type {Row[] | null} */
  rows: null,
  /** The jobs' ids as the list last showed them. It holds still while they are read and landed. @type {string[]} */
  order: [],
  /** The job on screen, or the candidates. @type {import("./review.js").Review[]} */
  reviews: [],
  /** @type {{may_act: boolean, has_environment: boolean} | null} */
  access: null,
  hasNoToken: false,
  /** Why the link that opened the page gave no token. */
  linkFault: "",
  /** Why the list cannot be read. @type {{isLost: boolean, message: string} | null} */
  trouble: null,
  seenMs: 0,
  /** What this page is waiting on, by the id of the job or the name of the act. @type {Map<string, string>} */
  acting: new Map(),
  /** The acts that failed, by the same keys. @type {Map<string, Failure & {retry?: () => void}>} */
  failures: new Map(),
  /** The open dialog's view. @type {(() => unknown) | null} */
  dialog: null,
  /** @type {{text: string, jobId?: string}[]} */
  toasts: [],
  prefersSideBySide: localStorage.getItem("side-by-side") === "true",
};

let draw = () => {};
let isDue = false;

/** @param {() => void} drawing */
export function drawWith(drawing) {
  draw = drawing;
}

/** The page is drawn once the current event has been handled. Resolves after that. */
export function redraw() {
  if (!isDue) {
    isDue = true;
    queueMicrotask(() => {
      isDue = false;
      draw();
    });
  }
  return Promise.resolve();
}

/** @param {Partial<typeof state>} news */
export function update(news) {
  Object.assign(state, news);
  return redraw();
}

/** @param {string} text @param {string} [jobId] */
export function toast(text, jobId) {
  const shown = { text, jobId };
  update({ toasts: [...state.toasts, shown].slice(-TOASTS_AT_ONCE) });
  setTimeout(() => update({ toasts: state.toasts.filter((each) => each !== shown) }), TOAST_MS);
}

export const mayAct = () => Boolean(state.access?.may_act);
