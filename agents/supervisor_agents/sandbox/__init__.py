"""What a sandbox lets in and out. This is where guarantee 13, confined, is kept. The launcher starts it.

Confining the agent's own process is not enough. What it writes is run later by someone else: by the set-up, by the
check, by the agent itself when a person next starts it, and by Git, which runs whatever a repository's settings name.
So every step that runs a job's code gets a sandbox, and nothing that one of them writes is trusted by another:

    plan.py         the files that it sees (view.py), with the user's programs (programs.py), and its variables
    packages.py     caches that only the user's own code can fill, and package managers' settings without their logins
    proxy.py        its only way to the network, to the hosts in hosts.py
    private_git.py  a Git directory of its own, whose commits come out afterwards as plain data
    outside_git.py  what keeps our own Git commands from running anything of the job's
    logins.py       a copy of the agent's login, of which only new tokens come back
    blocks.py       the record of what was refused
    shell_lock.py   what keeps the job's steps out while a person is in it

bubblewrap.py turns a plan into a command line for Linux, and seatbelt.py into one for macOS.
"""
