"""Setting a method's parameters on held-out text."""
