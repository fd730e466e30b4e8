"""What a person does with a finished job: merging it, with its commit message and hooks, and clearing it away."""
