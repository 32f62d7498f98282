"""Calls to LLM providers. They are made by the process that holds the run, never by its children."""
