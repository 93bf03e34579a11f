"""Models that lie over others and copy nothing of them: live mixtures, and the cache that learns as it reads."""
