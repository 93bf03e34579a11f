"""Questions about the next word: its distribution, its most probable values, its entropy, and random draws."""
