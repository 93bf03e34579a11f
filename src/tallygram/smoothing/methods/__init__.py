"""The smoothing methods, one to a file."""
