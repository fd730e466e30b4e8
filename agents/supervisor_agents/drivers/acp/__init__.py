"""The Agent Client Protocol: the client that every ACP agent shares, and the class that adapts it to one."""
