"""The step of every kind that calls a model."""
