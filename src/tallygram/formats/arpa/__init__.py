"""The ARPA text format for back-off models."""
