"""Counts as text, as SRILM, Google Books and frequency lists have them."""
