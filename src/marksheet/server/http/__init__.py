"""The HTTP API, derived from the signatures of the service."""
