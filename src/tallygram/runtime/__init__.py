"""What every other package shares: threads, the memory budget, progress, errors and tables."""
