"""Limits of `contract check`."""

from supervisor_proto.runtime.limits import MIB

CONTRACT_CORPUS_FILES = 2000
CONTRACT_CORPUS_BYTES = 64 * MIB
CONTRACT_TURN_TIMEOUT_MS = 120_000
CONTRACT_LEASE_MS = 2000
