"""What a person does with a finished job: merging it, and clearing it away."""
