"""Training from text to model within a memory budget: in memory, through scratch files, or on a cluster."""
