"""Counts as text, in the formats of SRILM, Google Books and frequency lists."""
