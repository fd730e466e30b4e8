"""Jobs: unattended work that ends verified, or says why not.

A job's whole state is one record, and `rules.next_step` is a pure function of it. `runner.py` does the step that it
names, `steps.py` commits what the step found, and the two go round again. So a kernel that dies loses nothing but the
step in hand. `queue.py` decides which jobs run at all, and `holds.py` makes them wait together through an outage.
"""
