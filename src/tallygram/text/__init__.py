"""Corpora, tokenisers and the vocabulary: from what users bring to word ids."""
