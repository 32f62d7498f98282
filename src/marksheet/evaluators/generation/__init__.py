"""A task that is a prompt: what it sends for a row, and how the reply becomes fields. No network."""
