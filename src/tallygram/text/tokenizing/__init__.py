"""Splitting text into sentences and tokens, and joining tokens into text again."""
