"""The server: HTTP and GraphQL over the service."""
