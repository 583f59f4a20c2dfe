"""Gets into a process, hooks it, and sends what it sees."""
