"""Takes hold of a function: as source where that is all of it, and otherwise as it is in memory."""
