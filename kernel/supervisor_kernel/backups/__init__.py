"""Making copies of the record, and going back to one."""
