"""Questions about the next word: its distribution, the best words, its entropy, and random draws."""
