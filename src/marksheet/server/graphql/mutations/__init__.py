"""The mutations, in one module for each group."""
