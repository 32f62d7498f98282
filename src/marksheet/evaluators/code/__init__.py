"""Evaluators written by users in Python. Only child processes import or run their source."""
