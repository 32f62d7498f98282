"""Totals, intervals and comparisons. No database, no web."""
