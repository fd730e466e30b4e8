"""One folder for each agent. registry.py lists them, and says what a folder holds."""
