"""The file formats of models and counts."""
