"""What confined code gives up."""
