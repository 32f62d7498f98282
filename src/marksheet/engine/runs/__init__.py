"""Takes a run from its lease to its stored results."""
