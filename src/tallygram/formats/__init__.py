"""Columns to and from files."""
