"""The model that every method ends in, and its queries."""
