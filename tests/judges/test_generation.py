"""A prompt and a model as a run's task."""
