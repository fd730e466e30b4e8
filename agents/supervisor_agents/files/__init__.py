"""Files: which ones an agent may touch, reading another program's, and showing a change to one."""
