"""Child processes, in which parsers and users' code run."""
