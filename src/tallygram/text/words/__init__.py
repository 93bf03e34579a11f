"""Vocabularies, and the hash table from a word to its id."""
