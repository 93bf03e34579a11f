"""From counts to a model: one file for each method, and the code they share."""
