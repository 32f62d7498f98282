"""What people read. Only these modules and the progress bars import Rich."""
