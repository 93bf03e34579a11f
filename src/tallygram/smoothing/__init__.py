"""From counts to a model: the estimation driver, and what all methods share."""
