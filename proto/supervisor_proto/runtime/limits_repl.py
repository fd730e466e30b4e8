"""Limits of the config file and the REPL."""

TOML_FILE_BYTES = 1024 * 1024
# A longer message is sent whole, and left out of the history.
HISTORY_ENTRY_CHARS = 20_000
HISTORY_ENTRIES = 1000
