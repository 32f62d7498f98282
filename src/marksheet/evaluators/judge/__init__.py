"""LLM judges: their prompts, and how their replies are read. No network."""
