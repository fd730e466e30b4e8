"""Where attempts run. The rest of the kernel asks a `Host`, and knows no path or process of its own."""
