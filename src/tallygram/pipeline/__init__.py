"""Training from text to model, in memory, through files or on a cluster."""
