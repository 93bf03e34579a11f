"""Long columns within a memory budget: where they are stored, and how to go through them in blocks."""
