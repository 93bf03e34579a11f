"""The columnar trie: its columns, building and search."""
