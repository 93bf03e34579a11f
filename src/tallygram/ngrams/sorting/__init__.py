"""Sorting n-grams by their word ids, and building a trie from them."""
