"""The scorer interface, its implementations, and the `Model` that users query."""
