"""Finds the same cases and the same evaluators in two runs, for comparisons and gates."""
