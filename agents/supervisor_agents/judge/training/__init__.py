"""`train`: learning the judge's patterns from what a person typed after each stop."""
