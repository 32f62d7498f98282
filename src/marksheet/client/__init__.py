"""What the command line and the SDK share: reaching a store, and describing work from local files."""

from marksheet.client.connection import connect

__all__ = ["connect"]
