"""Our own agent loop, over a provider's model."""
