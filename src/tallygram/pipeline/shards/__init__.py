"""Counts that do not fit in memory: stages that go from scratch files to scratch files."""
