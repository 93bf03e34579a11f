"""From token ids to counts."""
