"""Our own agent loop, over any OpenAI-compatible model."""
