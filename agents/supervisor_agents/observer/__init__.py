"""The observer service, which tells from processes and transcripts who is running and what they are doing."""
