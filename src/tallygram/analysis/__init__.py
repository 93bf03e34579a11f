"""Tools for understanding models: explanations of a probability, statistics of counts, and comparisons of methods."""
