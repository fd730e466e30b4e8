// An invented session, whose agent's first "done" does not survive the check.

import { BEGAN_MS } from "./fleet.js";

const used = (tokens) => ({ input_tokens: tokens, output_tokens: 0, cost_microusd: tokens * 4 });
const git = (...paths) => ({
  in_repository: true,
  error: "",
  changes: paths.map((path) => ({ path, kind: "modified" })),
  commits: [],
  truncated: false,
});

export const session = (name) => ({
  name,
  agent: { name: "Claude Code", version: "" },
  tier: "external",
  usage: used(61_400),
  manifest: { root: "~/src/shop", authority: "edit", engine: { model: "sonnet" } },
});

function attempt(generation, minutesAgo, record, ...entries) {
  const [attempt_id, at_ms] = [`sample-${generation}`, BEGAN_MS - minutesAgo * 60_000];
  const ended = { status: "completed", ended_ms: at_ms + 140_000, error: "", usage: used(0), git: git() };
  const first = { attempt: { attempt_id, generation, started_ms: at_ms, ...ended, ...record } };
  return [first, ...entries].map((entry) => ({ attempt_id, at_ms, ...entry }));
}

const claim = (title, given) => ({ claim: { call_id: title, title, status: "completed", arguments: given } });
const FAILURE = "1 failing: a session outlives a password change";
const CHECK = { effect_id: "sample", tool: "check", arguments: { command: "npm test" }, result: FAILURE };
const APPROVAL = { approval_id: "7c41e09a", status: "pending", summary: "npm run db:migrate", answered_by: "" };

export const entries = [
  ...attempt(
    1,
    12,
    { usage: used(48_200), git: git("src/auth/session.ts") },
    { input: { role: "user", text: "Old sessions survive a password change. Fix it, and make the tests pass." } },
    { text: "The session check never looks at when the password was set. I will compare the two." },
    claim("Edit", { path: "src/auth/session.ts" }),
    { text: "Fixed, and all the tests pass." },
  ),
  ...attempt(2, 9, { is_own_command: true }, { effect: { ...CHECK, status: "failed", exit_code: 1 } }),
  ...attempt(
    3,
    6,
    { status: "running", ended_ms: 0, usage: used(13_200) },
    { input: { role: "supervisor", text: `The check failed.\n${FAILURE}` } },
    claim("Write", { path: "migrations/0042_password_set_at.sql" }),
    { text: "The column that I compared against does not exist yet. I have written a migration, and need to run it." },
    { approval: APPROVAL },
  ),
].map((entry, index) => ({ ...entry, cursor: index + 1 }));
