"""The tool host: the file and shell tools that the kernel runs for an agent, and a job's set-up and check."""
