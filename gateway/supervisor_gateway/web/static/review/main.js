// @ts-check
// Draws the page, and connects it to the server, the address and the keyboard.

import { patch } from "../js/dom.js";
import { setUpTheme } from "../js/theme.js";
import { Refusal, get, pause, redeem } from "./api.js";
import { NARROW } from "./diff/files.js";
import { all, bring, watchFiles } from "./diff/navigation.js";
import { followJob, followList, refreshList } from "./follow.js";
import { idsInOrder } from "./groups.js";
import { drawWithinAllowance } from "./kept.js";
import { onKey, openHelp } from "./keys.js";
import { heading } from "./names.js";
import { Review } from "./review.js";
import { isOnList, linkTo, readAddress } from "./route.js";
import { drawWith, redraw, state, toast, update } from "./state.js";
import { bannerView, gateView, linkView, toastsView } from "./views/banners.js";
import { compareView } from "./views/compare.js";
import { jobView } from "./views/job.js";
import { listView } from "./views/list.js";

const RETRY_MS = 1000;

const part = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const dialog = /** @type {HTMLDialogElement} */ (part("dialog"));

/**
 * After a move to another page: the job that was left. It is cleared once the focus has been placed.
 * @type {string | null}
 */
let cameFrom = null;

function draw() {
  const { rows, route, reviews } = state;
  if (isOnList()) state.listRoute = route;
  if (rows && (isOnList() || state.order.length === 0)) state.order = idsInOrder(rows, state.listRoute);

  const focusedRow = document.activeElement?.closest(".row")?.getAttribute("data-job");
  patch(part("link"), linkView());
  patch(part("banners"), bannerView());
  patch(
    part("main"),
    state.hasNoToken ? gateView() : route.compare ? compareView() : route.job ? jobView(reviews[0]) : listView(),
  );
  patch(part("toasts"), toastsView());
  if (!state.dialog) dialog.close();
  patch(dialog, state.dialog?.());
  if (state.dialog && !dialog.open) dialog.showModal();

  const waiting = rows?.filter(({ group }) => group === "needs_you").length;
  const subject = route.job ? reviews[0].job && heading(reviews[0].job) : waiting && `(${waiting}) Jobs`;
  document.title = `${subject || "Review"} · Agent Supervisor`;
  watchFiles();
  measureHead();
  placeFocus();
  // A row that moves to another group is made anew.
  if (focusedRow && document.activeElement === document.body) rowTitle(focusedRow)?.focus({ preventScroll: true });
}

/** Files' headers stick just below the job's, whose height depends on what it has to say. */
const headSize = new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--head", `${target.getBoundingClientRect().height}px`);
});

function measureHead() {
  headSize.disconnect();
  for (const head of all(".job-head")) headSize.observe(head);
}

/** @param {string} jobId */
const rowTitle = (jobId) => all(`[data-job="${CSS.escape(jobId)}"] .row-title`).at(0);

/** Back on the list it is on the job that was open, and elsewhere on the title. */
function placeFocus() {
  const [title] = all("#main h1");
  if (cameFrom === null || !title) return;
  const row = rowTitle(cameFrom);
  if (row) {
    bring(row, "center");
  } else {
    scrollTo(0, 0);
    title.focus({ preventScroll: true });
  }
  cameFrom = null;
}

let following = new AbortController();

async function followAddress() {
  const { ticket, ...route } = readAddress();
  if (ticket) {
    history.replaceState(null, "", linkTo(route));
    await useTicket(ticket);
  }
  following.abort();
  const { signal } = (following = new AbortController());
  cameFrom = state.reviews[0]?.job?.job_id ?? "";
  const id = route.compare ?? route.job;
  const reviews = id ? [new Review(id, route.since ?? "")] : [];
  update({ route, reviews, dialog: null });
  for (const review of reviews) followJob(review, signal, { withLog: !route.compare });
  if (route.compare) addCandidates(route.compare, signal);
}

/** @param {string} ticket */
async function useTicket(ticket) {
  try {
    await redeem(ticket);
    state.linkFault = "";
  } catch (error) {
    state.linkFault = error instanceof Refusal ? error.message : "";
    const access = state.linkFault && (await get("access").catch(() => null));
    if (access?.may_act) toast("That link has been used, or has expired, but this browser is let in already.");
  }
  refreshList();
}

/** @param {string} id @param {AbortSignal} signal */
async function addCandidates(id, signal) {
  /** @type {Job | null} */
  let job = null;
  while (!job && !signal.aborted)
    job = await get(`jobs/${encodeURIComponent(id)}`, {}, signal).catch(() => pause(RETRY_MS));
  if (!job || signal.aborted) return;
  const rivals = job.candidates.map((rival) => new Review(rival, ""));
  update({ reviews: [...state.reviews, ...rivals] });
  for (const review of rivals) followJob(review, signal, { withLog: false });
}

history.scrollRestoration = "manual";
setUpTheme();
drawWith(() => drawWithinAllowance(draw));
part("help").addEventListener("click", openHelp);
dialog.addEventListener("close", () => dialog.open || update({ dialog: null }));
NARROW.addEventListener("change", redraw);
addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);

await followAddress();
followList();
navigator.serviceWorker?.register("service-worker.js");
