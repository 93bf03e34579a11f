"""Learned smoothing: word classes, growing the list of n-grams, their features, and fitting their values."""
