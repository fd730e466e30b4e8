"""The parts that every engine is built from: a turn, an agent's process, its protocol and its faults."""
