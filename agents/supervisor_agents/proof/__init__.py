"""The tool host's part in proving a job: reading its change, and building the files that each trial runs on.

Nothing here runs a job's code or decides a grade. The kernel runs the trials, and grades their recorded results.
"""
