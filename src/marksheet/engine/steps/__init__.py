"""What each step of a run does with its rows."""
