"""Limits of the stop judge."""

JUDGE_TIMEOUT_MS = 30_000
JUDGE_TIMEOUT_MS_MAX = 120_000
# Longer texts are cut, and a model is told that the cut is ours.
JUDGE_REQUEST_CHARS = 4_000
JUDGE_MESSAGE_CHARS = 4_000
JUDGE_EARLIER_REQUESTS = 4
JUDGE_FILE_BYTES = 256 * 1024
