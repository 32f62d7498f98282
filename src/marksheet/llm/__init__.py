"""The one way to call a model. Calls are made by the process that holds the run, never by its children."""
