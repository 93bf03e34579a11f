"""The data: the trie, the counts, the layouts of a model, and blocks of their rows."""
