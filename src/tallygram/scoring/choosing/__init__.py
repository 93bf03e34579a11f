"""Choosing among alternatives with a model: the best paths through candidates, and the words that fill a blank."""
