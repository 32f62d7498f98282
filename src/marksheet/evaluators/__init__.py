"""What turns datapoints into results. No database, no web."""
