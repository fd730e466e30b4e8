// What the server sends, as far as the page reads it. openapi.json has the rest.

type Grade = "none" | "suspect" | "passes" | "proven";
type ActName = "reply" | "merge" | "force_merge" | "pr" | "rebase" | "prove" | "resume" | "cancel" | "discard";
type Side = "old" | "new";

interface Failure {
  error: string;
  way_out?: "rebase" | "reload" | "discard" | "review" | "reply" | "message";
  output?: string;
}

interface Usage {
  input_tokens: number;
  output_tokens: number;
  cost_microusd: number;
  estimated_microusd: number;
}

/** A job as the list has it. */
interface Row {
  job_id: string;
  name: string;
  is_named: boolean;
  project: string;
  target: string | null;
  group: string;
  status: string;
  status_ms: number;
  need: string | null;
  reason: string;
  prompt: string;
  agent: string;
  attempts: number;
  action: { verb: string; arguments: Record<string, string> } | null;
  acts: ActName[];
  proof: { grade: Grade };
  candidates: string[];
  rank: number | null;
  file_count: number;
  git: { changed: string[]; commit: string | null; insertions: number; deletions: number };
  usage: Usage;
  unpriced: boolean;
  merge: { state: "waiting" | "running" | "failed"; since_ms: number; failure: Failure | null } | null;
}

interface Job extends Row {
  revision: number;
  settled: boolean;
  discarded: boolean;
  session: string;
  branch: string | null;
  host: string | null;
  cluster: { address: string } | null;
  worktree: string | null;
  resume_command: string | null;
  tree: string | null;
  model: string | null;
  authority: string;
  running_ms: number;
  paused_until_ms: number | null;
  claim: string | null;
  claim_markdown: MarkdownNode[];
  questions: { text: string; options: string[] }[];
  approvals: { approval_id: string; tool: string; summary: string; directory: string }[];
  check: Run & { passed_before: boolean | null; is_stale: boolean; failing_tests: string[] };
  setup: Run;
  proof: Proof;
  git: Row["git"] & Record<"protected_changed" | "not_committed" | "changed_by_set_up" | "remarks", string[]>;
  refused: { summary: string; flag: string; block: { kind: string | null } }[];
  amendments: { setting: string; before: string; after: string }[];
  forced: boolean;
  squash: boolean;
  squash_message: string | null;
  issue: { number: number; url: string } | null;
  pull_request: { number: number; url: string; state: string; draft: boolean; has_latest_work: boolean } | null;
  publish_problem: string | null;
  sandbox: object | null;
  timeline: Milestone[];
}

interface Run {
  command: string | null;
  exit_code: number | null;
  output: string | null;
  effect_id: string | null;
  passed: boolean | null;
}

interface Proof {
  grade: Grade;
  findings: Finding[];
  trials: Trial[];
  tests: (Record<TestChange, string[]> & { passed: number }) | null;
  test_edits: { kind: string; path: string; name: string; before: string; after: string }[];
  untested: { path: string; line: number; line_count: number }[];
  untried_hunks: number;
  review: { reviewer: string; is_over: boolean; summary: string; findings: Finding[] } | null;
}

type TestChange = "fixed" | "added" | "broken" | "skipped" | "gone" | "flaky" | "known_failures";

interface Finding {
  kind: string;
  detail: string;
  paths: string[];
  line: number;
  allows: Grade;
}

interface Trial {
  kind: string;
  title: string;
  commit: string;
  effect_id: string;
  set_up_failed: boolean;
  exit_code: number | null;
  output: string;
  check_ms: number;
}

interface Milestone {
  at_ms: number;
  status: string;
  reason: string;
  attempts: number;
  commit: string;
}

type MarkdownNode = string | { tag: string; children: MarkdownNode[]; href?: string; start?: number };

interface FileVersion {
  mode: string;
  object_id: string;
  size_bytes: number;
}

interface FileDiff {
  path: string;
  old_path: string;
  kind: "added" | "modified" | "deleted";
  role: "code" | "test" | "configuration";
  old: FileVersion;
  new: FileVersion;
  insertions: number;
  deletions: number;
  fold: "generated" | "large" | "deferred" | "binary" | "too_large" | null;
  patch: string;
}

interface DiffAnswer {
  old: string;
  new: string;
  files: FileDiff[];
  file_count: number;
}

type Token = [colour: string, text: string];
type Sources = { path: string } & Record<Side, Token[][] | null>;

interface Project {
  path: string;
  check: string | null;
  agent: string | null;
}

/** One attempt, as ../js/timeline.js folds it from the log. */
interface Turn {
  number: number | null;
  attempt: {
    attempt_id: string;
    status: string;
    error: string;
    started_ms: number;
    ended_ms: number;
    usage: Usage;
    git: any;
  };
  inputs: { role: string; text: string }[];
  steps: Record<"said" | "seen", { key: string; kind: string; value: any }[]>[];
}

// The page's own.

interface Line {
  sign: " " | "+" | "-";
  /** Zero on the side that does not have it. */
  old: number;
  new: number;
  text: string;
  lacksNewline?: boolean;
  /** Where it differs from the line that it replaces, or that replaces it. */
  changed?: [start: number, end: number];
}

interface Hunk {
  heading: string;
  /** The numbers that its first line has, or would have. */
  old: number;
  new: number;
  lines: Line[];
}

/** Unchanged lines that are not shown, by their new numbers. */
interface Gap {
  from: number;
  to: number;
  heading: string;
}

interface LineComment {
  path: string;
  side: Side;
  line: number;
  /** The line's text. The comment is shown on the line only while that is the same. */
  quote: string;
  text: string;
}

interface Draft {
  text: string;
  comments: LineComment[];
  /** The option that was chosen, by its question. */
  answers: Record<string, string>;
  /** Kept until the draft changes, so that sending it again after a lost answer delivers it once. */
  requestId: string;
}

/** Something that the evidence says about a file, or about one of its lines. */
interface Mark {
  tone: string;
  title: string;
  text: string;
  /** On the new side. Zero for the file as a whole. */
  line: number;
  /** The lines to flag in the margin. */
  from: number;
  to: number;
}

interface Route {
  job?: string;
  since?: string;
  compare?: string;
  search?: string;
  group?: string;
  project?: string;
}
