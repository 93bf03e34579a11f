"""Tallygram's own binary files for models and counts."""
