"""The commands, the REPL, the TUI and the plugins."""

import gc

# Most commands only import and leave. Collecting garbage on the way in would add a tenth to their time.
gc.set_threshold(50_000)
