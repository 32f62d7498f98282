"""Plans, claims, dispatches and records executions."""
