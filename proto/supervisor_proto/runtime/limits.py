"""Every stated limit and default. docs/reference/limits.md lists those that a user can meet."""

KIB = 1024
MIB = 1024 * KIB

GRPC_MESSAGE_BYTES = 64 * MIB
# Streams are cut into batches that a client with gRPC's default 4 MiB limit can read.
BATCH_BYTES = 1 * MIB
# Longer status details make gRPC replace the status with RESOURCE_EXHAUSTED.
ERROR_MESSAGE_BYTES = 2 * KIB

NAME_CHARS = 100
PROMPT_BYTES = 16 * MIB
AGENT_FRAME_BYTES = 16 * MIB
TURN_OUTPUT_BYTES = 48 * MIB
CLAIM_FIELD_BYTES = 32 * KIB
DIAGNOSTICS_PER_TURN = 200
OPEN_TOOL_CALLS = 256

MODEL_CALLS_PER_TURN = 50
MODEL_RETRIES = 3
MODEL_RETRY_WAIT_S = 60
COMPACTIONS_IN_A_ROW = 8
# The middle of a record that would take more calls than this is left out of its summary.
SUMMARY_CALLS = 20
# What is assumed of a model whose context is unknown, where something must be.
AGENT_CONTEXT_TOKENS = 128_000
# How long a failing model is retried inside a turn whose caller waits out outages.
BLIP_S = 8

TOOL_OUTPUT_BYTES = 64 * KIB
TOOL_LINE_CHARS = 2000
TOOL_PATH_CHARS = 4096
READ_LINES = 2000
# Listings, searches and reads of large files, for each attempt.
READS_AT_ONCE = 4
LISTED_PATHS = 1000
SEARCH_MATCHES = 100
SEARCH_MATCHES_MAX = 1000
SEARCH_SECONDS = 20
SEARCH_PATTERN_CHARS = 200_000
TOOL_FILE_BYTES = 8 * MIB
COMMAND_SECONDS = 120
COMMAND_SECONDS_MAX = 600
# For telling whether a command only reads. Past any of these, it is taken not to.
JUDGE_COMMAND_CHARS = 20_000
JUDGE_COMMAND_SECONDS = 60
GLOB_PATHS = 10_000
BRACE_WORDS = 100

GIT_PATHS = 5000
GIT_COMMITS = 100
GIT_SECONDS = 30
GIT_HASHED_BYTES = 256 * MIB

CHILDREN = 8
CHILD_SUMMARY_BYTES = 8 * KIB

LIVE_LANES = 5000
LANES_PER_TASK = 10
STALL_AFTER_MS = 90_000
# A test suite, or a model that thinks, may be silent this many times longer.
OPEN_CALL_PATIENCE = 20
QUIET_AFTER_MS = 300_000
DONE_EXPIRE_MS = 15 * 60_000
COLD_AFTER_MS = 86_400_000
# Fits inside an agent's shell timeout.
WAIT_MS = 110_000
# A wait that has more to report returns early, and the next one goes on from there.
WAIT_TRANSITIONS = 5000

CONTRACT_CORPUS_FILES = 2000
CONTRACT_CORPUS_BYTES = 64 * MIB
CONTRACT_TURN_TIMEOUT_MS = 120_000
CONTRACT_LEASE_MS = 2000

TOML_FILE_BYTES = 1 * MIB
# A longer message is sent whole, and left out of the REPL's history.
HISTORY_ENTRY_CHARS = 20_000
# A longer block of an agent's text is shown plain.
MARKDOWN_BLOCK_CHARS = 20_000
# How much of a conversation the REPL prints when it resumes one.
RECAP_MESSAGES = 20
BRIDGE_LINE_BYTES = 16 * MIB
PATH_COMPLETIONS = 200

JUDGE_TIMEOUT_MS = 30_000
JUDGE_TIMEOUT_MS_MAX = 120_000
# Longer texts are cut, and a model is told that the cut is ours.
JUDGE_REQUEST_CHARS = 4_000
JUDGE_MESSAGE_CHARS = 4_000
JUDGE_EARLIER_REQUESTS = 4
JUDGE_FILE_BYTES = 256 * KIB
JUDGE_LINE_BYTES = 16 * MIB
JUDGE_CUE_SECONDS = 1
JUDGE_CHECK_OUTPUT_CHARS = 2_000
JUDGE_REPLY_BYTES = 1 * MIB
# The newest are kept.
TRAIN_PAIRS = 20_000
TRAIN_PHRASES = 60

# A longer line is skipped.
TRANSCRIPT_LINE_BYTES = 16 * MIB
# What an agent is doing, and the tools of its last turn, are read from this much of the end.
TRANSCRIPT_END_BYTES = 2 * MIB
TRANSCRIPT_END_RECORDS = 500
# How far back the last request is looked for.
TRANSCRIPT_SEARCH_BYTES = 64 * MIB
# The most of one transcript whose tokens one sweep counts.
TRANSCRIPT_STEP_BYTES = 16 * MIB
# An agent's settings, or its note of a session.
AGENT_FILE_BYTES = 1 * MIB
AGENT_LABEL_CHARS = 200
AGENT_PARENTS = 32
AGENTS_SWEEP_MS = 15_000
AGENTS_CACHE_MS = 5000
AGENTS_ENDED_LISTED = 5000
AGENTS_REPORTED_LIVE = 2000
AGENTS_FILE_BYTES = 32 * MIB

UNFINISHED_JOBS = 1000
PARALLEL_JOBS = 4
JOB_ATTEMPTS = 5
JOB_MODEL_CALLS = 500
DRY_RUN_ENGINE_MS = 180_000
JOB_CHECK_MS = 30 * 60_000
JOB_PROMPT_BYTES = 1 * MIB
JOB_CLAIM_CHARS = 8000
COMMIT_MESSAGE_BYTES = 16_000
INBOX_APPROVAL_BYTES = 16_000
DRAWER_OUTPUT_BYTES = 16_000
CHECK_OUTPUT_CHARS = 8000
JOB_REFUSALS = 200
SANDBOX_ALLOWANCES = 500
SANDBOX_BLOCKS = 50
SANDBOX_CONNECTIONS = 256
JOB_FALLBACKS = 8
JOB_MILESTONES = 100
# The wait before an outage is probed doubles from the first figure to the second. Once the outage has lasted
# LONG_OUTAGE_MS, the wait is the third, and the inbox tells of it.
PROBE_FIRST_MS = 3000
PROBE_EVERY_MS = 40_000
PROBE_LATER_MS = 180_000
LONG_OUTAGE_MS = 15 * 60_000
# Outages that one job alone runs into, with no work done between them.
JOB_SETBACKS = 20
WORKTREE_GIT_SECONDS = 600
# With less than this free, a disk counts as full.
DISK_FULL_BYTES = 1 * MIB
DIFF_BYTES = 32 * MIB

# A node's lease is the shortest of its jobs' leases, and no shorter than this.
NODE_LEASE_MS_MIN = 10_000
# After a lease has run out, for the node to end its processes, and for clocks that run at different rates.
NODE_STOP_MS = 5000
# How often --resume-lost sends one job on, before a person has to look.
JOB_LOSSES = 3
# Of the agent's files that no commit holds, the most that travel between a node and home.
STRAY_BYTES = 256 * MIB
# Ray puts a larger argument or result in its object store, which can spill to disk. Its limit is 100 KiB.
RAY_CALL_BYTES = 80 * 1024
# A diff that is read file by file. A file past the first two is folded, and one past the next two is never sent.
DIFF_FOLD_LINES = 5000
DIFF_FOLD_BYTES = 400 * KIB
DIFF_FILE_LINES = 20_000
DIFF_FILE_BYTES = 4 * MIB
# One answer's changed lines, files, and bytes of both versions of those files.
DIFF_PAGE_LINES = 10_000
DIFF_PAGE_FILES = 300
DIFF_PAGE_BYTES = 8 * MIB
# A larger file's diff has no colour, and no more context than its hunks have.
DIFF_SOURCE_BYTES = 512 * KIB
JUNIT_BYTES = 64 * MIB
JUNIT_TESTS = 200_000
JUNIT_NAME_CHARS = 250
# A larger source file is handled whole, and not parsed.
PROOF_SOURCE_BYTES = 2 * MIB
# Of each kind: tests, files and hunks that a proof lists.
PROOF_LISTED = 200
PROOF_HUNKS = 500
PROOF_BUDGET_MS = 5 * 60_000
REVIEW_DIFF_BYTES = 200 * KIB
REVIEW_ROUNDS = 2
JOB_CANDIDATES = 8
NOTIFY_SECONDS = 30
# Items that come less than this far apart are one message, which waits for no more than the second figure.
MESSAGE_QUIET_SECONDS = 5
MESSAGE_WAIT_SECONDS = 30
MESSAGE_SEND_SECONDS = 180
MESSAGE_CHARS = 1000

FORGE_SECONDS = 60
FORGE_PAGES = 100
# Polling stops when no more than this many of the rate limit's requests are left.
FORGE_RESERVE = 100
# How long the kernel goes on trying to publish a job's work to a forge that is down.
FORGE_RETRY_HOURS = 12
# Of an issue's body, a comment, and the end of a CI job's log.
ISSUE_BYTES = 64 * KIB
COMMENT_BYTES = 16 * KIB
CI_LOG_CHARS = 4000
# Failed CI sets a job going this often in a row, with no person's comment between.
CI_ROUNDS = 3
DAILY_DOLLARS = 20
DAILY_STARTS = 20
KEEP_MS = 90 * 86_400_000

NUDGES = 3
NUDGES_WITH_A_GOAL = 16
NUDGES_MAX = 100
GOAL_CHARS = 4000
GOAL_CHECK_MS = 10 * 60_000
OWN_COMMAND_MS_MAX = 86_400_000

HTTP_BODY_BYTES = 64 * KIB
# Room for the longest reply or task, as JSON.
HTTP_ACT_BYTES = 2 * MIB
HTTP_ACTS_AT_ONCE = 64
# How many finished acts are remembered by their `request_id`.
HTTP_ACTS_REMEMBERED = 1000
# How long a landed job stays in the review page's list.
LANDED_SHOWN_MS = 86_400_000
# How long a server that was given a public address stays up with nobody looking.
PUBLIC_STAY_MS = 86_400_000
COLOUR_SECONDS = 10
# Longer words of an agent's are shown plain on the review page.
PAGE_MARKDOWN_CHARS = 100_000
HTTP_LONG_POLLS = 24
HTTP_WAIT_MS = 55_000
HTTP_WAIT_MS_MAX = 600_000
HTTP_EVENTS = 200
HTTP_EVENTS_MAX = 5000
# How long the link that `view` or `review` makes can be used, once.
VIEW_TICKET_MS = 10 * 60_000
# The longest that a hook waits for the web server to take its report. Claude Code cancels a plugin's SessionEnd
# hook after 1.5 s, whatever timeout the plugin gives, and tells the user that it failed.
REPORT_TIMEOUT_MS = 1000

APPROVAL_TIMEOUT_MS = 10 * 60_000
# A model that thinks, or an agent that compacts its context, can be silent for ten minutes.
IDLE_TIMEOUT_MS = 15 * 60_000
LEASE_MS = 60_000
LEASE_MS_MIN = 1000
# Of each kind: daily, and before an upgrade.
BACKUPS_KEPT = 5
CHECKED_AT_START_BYTES = 32 * MIB
# For an engine to end its stream, once the kernel has closed its side.
ENGINE_WIND_DOWN_S = 5
KERNEL_IDLE_MS = 5 * 60_000
DURATION_MS_MAX = 3650 * 86_400_000

assert max(PROMPT_BYTES, AGENT_FRAME_BYTES, TURN_OUTPUT_BYTES, DIFF_BYTES) + BATCH_BYTES < GRPC_MESSAGE_BYTES
# A write's arguments must fit in one frame of an agent, and its diff holds both versions.
assert 2 * TOOL_FILE_BYTES <= AGENT_FRAME_BYTES
