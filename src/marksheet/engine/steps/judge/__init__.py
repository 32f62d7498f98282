"""The step that asks a model for verdicts."""
