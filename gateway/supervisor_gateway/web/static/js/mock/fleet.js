// An invented fleet of 123 lanes, in the shapes of the API.

export const BEGAN_MS = Date.now();

const REASONS = {
  RUNNING: "The worker is alive and not yet quiet, going by its transcript.",
  WORKING_TOOL: "A call of Bash is open.",
  WAITING_INPUT: "An approval is waiting.",
  QUIET: "Its transcript has not grown for 6m 10s. That is a warning, not a failure.",
  STALLED: "Its transcript has not grown for 4m 5s, and the budget is 90s.",
  DONE: "The worker exited with code 0.",
  FAILED: "The worker exited with code 1.",
  DIED: "The worker and its wrapper are gone, and no exit was recorded.",
};
const EXIT_CODES = { DONE: 0, FAILED: 1, DIED: null };
const USUAL = ["RUNNING", "WORKING_TOOL", "DONE", "RUNNING", "DONE", "RUNNING", "WORKING_TOOL"];

const numbered = (stem, total) => Array.from({ length: total }, (_, n) => `${stem}-${String(n + 1).padStart(2, "0")}`);

const TASKS = [
  ["api-migration", "claude", numbered("endpoint", 58)],
  ["docs", "opencode", ["changelog", "guides", "reference", "tutorial"]],
  ["flaky-tests", "codex", numbered("suite", 38)],
  ["jobs", "claude", ["bump-deps", "fix-login", "rate-limits"]],
  ["translations", "opencode", numbered("locale", 20)],
];
const UNUSUAL = {
  "endpoint-17": "DIED",
  "endpoint-31": "STALLED",
  "endpoint-44": "QUIET",
  "suite-09": "FAILED",
  "locale-12": "QUIET",
  "fix-login": "WAITING_INPUT",
  "bump-deps": "DONE",
  "rate-limits": "RUNNING",
};

export const lanes = TASKS.flatMap(([task, program, names]) => names.map((lane) => ({ task, program, lane }))).map(
  (lane, n) => ({ ...lane, n, state: UNUSUAL[lane.lane] ?? USUAL[n % USUAL.length] }),
);

export const laneNamed = (name) => lanes.find((lane) => lane.lane === name);

export function slotOf({ task, lane, program, state, n }) {
  const [isJob, hasEnded] = [task === "jobs", state in EXIT_CODES];
  const startedMs = BEGAN_MS - (900 + ((n * 137) % 2400)) * 1000;
  const endedMs = BEGAN_MS - ({ DIED: 180, FAILED: 480 }[state] ?? 20 + ((n * 53) % 700)) * 1000;
  return {
    lane,
    state,
    reason: REASONS[state],
    tier: "external",
    pid: isJob ? null : 41001 + 2 * n,
    wrapper_pid: isJob ? null : 41000 + 2 * n,
    started: new Date(startedMs).toISOString(),
    age_s: (Date.now() - startedMs) / 1000,
    activity_s: hasEnded ? null : ({ STALLED: 245, QUIET: 370 }[state] ?? n % 9),
    exit_code: EXIT_CODES[state] ?? null,
    ended_s: hasEnded ? (Date.now() - endedMs) / 1000 : null,
    channel: null,
    report: null,
    last_event: null,
    phase: hasEnded ? null : state === "WORKING_TOOL" ? "tool" : "model",
    last_tool: "Bash",
    kind: isJob ? "job" : "dispatch",
    run_id: `sample-${n}`,
    session: isJob ? lane : null,
    program,
    launcher_cli_pid: null,
    log: isJob ? null : `~/.agent-supervisor/${task}/${lane}.log`,
  };
}

function need(name, minutes, next, more = {}) {
  const { task, lane, state } = laneNamed(name);
  const item = { item_id: name, kind: "lane", status: state, task, lane, session: "", title: lane };
  return { ...item, detail: REASONS[state], next, since_ms: BEGAN_MS - minutes * 60_000, ...more };
}

const onLane = (verb, name) => `switchboard ${verb} --task=${laneNamed(name).task} --lane=${name}`;

export const inbox = [
  need("fix-login", 1, "agent-supervisor approval allow 7c41e09a", {
    kind: "approval",
    status: "pending",
    session: "fix-login",
    detail: "Bash: npm run db:migrate",
    asked: "npm run db:migrate",
    other_next: "agent-supervisor approval deny 7c41e09a",
  }),
  need("endpoint-17", 3, onLane("ack", "endpoint-17")),
  need("suite-09", 8, onLane("ack", "suite-09")),
  need("endpoint-31", 2, onLane("tail", "endpoint-31")),
  need("rate-limits", 21, "agent-supervisor effect show d2f8a613", {
    kind: "effect",
    status: "outcome_unknown",
    session: "rate-limits",
    detail: "This may have run: git push origin rate-limits",
  }),
];

function agent(kind, label, model, status, minutes, children = []) {
  const [virtual, lane] = [kind.endsWith("-sub"), laneNamed(label)];
  const identity = { id: `${kind}:${label}`, kind, pid: virtual ? null : 40000 + minutes, parents: [], virtual };
  const where = { label, model, task: lane?.task ?? null, lane: lane?.lane ?? null, cwd: "~/src/shop" };
  const [started, observed_at] = [BEGAN_MS - minutes * 60_000, BEGAN_MS].map((ms) => new Date(ms).toISOString());
  return { ...identity, ...where, status, started, ended: null, observed_at, children };
}

export const forest = {
  observed_at: new Date(BEGAN_MS).toISOString(),
  roots: [
    agent("claude", "shop", "opus", "active", 134, [
      agent("claude-sub", "Explore", "haiku", "running", 2),
      agent("claude", "endpoint-01", "sonnet", "active", 15, [agent("claude-sub", "Plan", "sonnet", "running", 1)]),
      agent("codex", "suite-02", "gpt-5", "active", 31),
    ]),
    agent("opencode", "guides", "qwen3-coder", "running", 48),
    agent("codex", "billing", "gpt-5", "running", 9),
  ],
  counts: { totals: { claude: 4, codex: 2, opencode: 1, live: 7 }, grok_subagents: 0, wrappers: 0, ended: 0 },
  truncated: false,
};
