"""Files, tokenisers and the vocabulary: from what users bring to token ids."""
