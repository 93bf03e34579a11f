"""Speech decoding: from a CTC acoustic model's output to words."""
