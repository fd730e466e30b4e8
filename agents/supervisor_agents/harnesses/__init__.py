"""What the agents' harness.py and hook.py are built from. A harness reads an agent that we did not start."""
