// Holds the page's state, draws it, and connects it to the server, the address and the keyboard.

import * as api from "./api.js";
import { patch } from "./dom.js";
import { followAgents, followBoard, followLane, followSession } from "./follow.js";
import { setUpTheme } from "./theme.js";
import { agentsView, harnessesView } from "./views/agents.js";
import { tasksView, tilesView } from "./views/board.js";
import { drawerView } from "./views/drawer.js";
import { inboxView } from "./views/inbox.js";
import { linkTo } from "./views/parts.js";
import { ATTEMPTS_AT_ONCE } from "./views/session.js";
import { linkView, titleOf, troubleView } from "./views/status.js";
import { tickerView } from "./views/ticker.js";

const isMock = new URLSearchParams(location.search).get("mock") === "1";
const source = isMock ? await import("./mock/source.js") : api;
const search = document.getElementById("search");
const drawer = document.getElementById("drawer");

// The address with nothing open.
const BOARD = location.pathname + location.search;

const EMPTY_DRAWER = {
  opened: null,
  history: null,
  laneTrouble: null,
  output: null,
  outputTrouble: null,
  session: null,
  timeline: null,
  sessionTrouble: null,
  attemptsShown: ATTEMPTS_AT_ONCE,
};

const state = {
  isMock,
  // From the server.
  tasks: null,
  inbox: null,
  events: null,
  forest: null,
  seenMs: 0,
  trouble: null,
  inboxTrouble: null,
  forestTrouble: null,
  // From the person.
  only: [],
  search: "",
  wholeInbox: false,
  pointed: {},
  collapsed: JSON.parse(localStorage.getItem("collapsed")) ?? [],
  // A search or a filter opens every task that it finds, until the person closes one.
  collapsedHits: [],
  ...EMPTY_DRAWER,
};

// Each part of the page, its view, and the state that it is drawn again for.
const REGIONS = [
  ["harnesses", harnessesView, ["forest"]],
  ["link", linkView, ["trouble"]],
  ["trouble", troubleView, ["trouble"]],
  ["inbox", inboxView, ["inbox", "wholeInbox"]],
  ["tiles", tilesView, ["tasks", "only"]],
  ["tasks", tasksView, ["tasks", "only", "search", "collapsed", "collapsedHits", "pointed"]],
  ["agents", agentsView, ["forest", "forestTrouble"]],
  ["ticker", tickerView, ["events"]],
  ["drawer", () => state.opened && drawerView(state, update, () => drawer.close()), Object.keys(state)],
];

const changed = new Set();

/** Takes new values, or a function from the state to them. They are drawn once the current event has been handled. */
function update(news) {
  if (typeof news === "function") news = news(state);
  if ("search" in news || "only" in news) news = { ...news, collapsedHits: [] };
  Object.assign(state, news);
  if (!changed.size) queueMicrotask(draw);
  for (const key in news) changed.add(key);
}

function draw() {
  const keys = new Set(changed);
  changed.clear();
  for (const [id, view, inputs] of REGIONS) {
    if (inputs.some((key) => keys.has(key))) patch(document.getElementById(id), view(state, update));
  }
  if (state.opened && !drawer.open) drawer.showModal();
  if (search.value !== state.search) search.value = state.search;
  if (keys.has("collapsed")) localStorage.setItem("collapsed", JSON.stringify(state.collapsed));
  document.title = titleOf(state);
  document.body.classList.toggle("searching", state.search.trim() !== "");
  document.body.classList.toggle("stale", state.trouble !== null);
}

let following = new AbortController();

/** The address says what is open, so a reload and the Back button both do what one expects. */
async function readAddress() {
  const { ticket, ...opened } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (ticket) {
    history.replaceState(null, "", BOARD);
    await api.redeem(ticket);
  }
  following.abort();
  const { signal } = (following = new AbortController());
  const isLane = Boolean(opened.task && opened.lane);
  update({ ...EMPTY_DRAWER, opened: isLane || opened.session ? opened : null });
  const whileOpen = (news) => signal.aborted || update(news);
  const onLane = (news) => {
    whileOpen(news);
    // A job that was queued when it was opened has no session yet.
    const session = !signal.aborted && !opened.session && news.history?.runs[0].session;
    if (session) location.replace(linkTo({ ...opened, session }));
  };
  if (isLane) followLane(source, opened, onLane, signal);
  if (opened.session) followSession(source, opened.session, whileOpen, signal);
  if (!state.opened) drawer.close();
}

function onKey(event) {
  if (drawer.open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") update({ only: [], search: "" });
  if (event.key === "Enter" && event.target === search && !event.isComposing && state.search.trim()) {
    // Or the same press would go on to the drawer's Close button.
    event.preventDefault();
    document.querySelector("#tasks a.lane")?.click();
  }
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
}

setUpTheme();
search.addEventListener("input", () => {
  update({ search: search.value });
  scrollTo(0, 0);
});
// A drag that selects text, and starts or ends outside, also counts as a click on the backdrop.
let wasPressedOutside = false;
drawer.addEventListener("pointerdown", (event) => (wasPressedOutside = event.target === drawer));
drawer.addEventListener("pointerup", (event) => (wasPressedOutside &&= event.target === drawer));
drawer.addEventListener("click", (event) => wasPressedOutside && event.target === drawer && drawer.close());
drawer.addEventListener("close", () => {
  // With nothing opened, it was the address that closed it.
  if (drawer.open || !state.opened) return;
  history.pushState(null, "", BOARD);
  readAddress();
});
addEventListener("keydown", onKey);
addEventListener("hashchange", readAddress);

update(state);
await readAddress();
followBoard(source, update);
followAgents(source, update);
if (!isMock) navigator.serviceWorker?.register("service-worker.js");
