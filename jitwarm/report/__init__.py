"""Turn logs into a summary, a page or a trace."""
