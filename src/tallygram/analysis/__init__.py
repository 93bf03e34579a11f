"""Showing why: explanations, statistics of counts, and comparisons of methods."""
