"""Filtering a corpus: scoring its documents with a model, and writing out the ones that are kept."""
