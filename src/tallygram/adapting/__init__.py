"""Models that wrap other models without copying them: live mixtures, and the cache that learns as it reads."""
