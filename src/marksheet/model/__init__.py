"""Plain types and errors, shared by every layer."""
