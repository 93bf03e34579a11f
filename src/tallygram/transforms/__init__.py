"""From finished models to new ones: mixing, pruning and restricting."""
