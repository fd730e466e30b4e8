"""The engine service: it completes a user's choice of engine, and runs each turn on it."""
