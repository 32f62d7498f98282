"""Where a step's jobs run."""
