"""The data structures for n-grams: the trie, counts, the layouts of a model, and the sink that receives them."""
