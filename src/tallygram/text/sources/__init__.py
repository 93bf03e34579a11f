"""Each form that a corpus can have, read as lines of text, as documents with their records, or as token ids."""
