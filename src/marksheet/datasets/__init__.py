"""Datapoints as files and as Arrow blocks. No database, no web."""
