"""The one way to call a model. Calls are made by the process that holds the run, never by its children.

`client` is the entry. What `cache` lacks goes to `sender`, which reserves under `budget`, queues at the connection's
`scheduler`, sends through `protocols`, and writes what happened in `ledger`. `outlook` says when to stop trying.
"""
