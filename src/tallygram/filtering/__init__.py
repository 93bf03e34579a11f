"""Scoring documents, and writing out those that are kept."""
