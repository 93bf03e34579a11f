"""Tables that give the surprisal of each token or word of a text."""
