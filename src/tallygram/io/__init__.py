"""Files: opening, decompressing, recognising and mapping them, and writing them safely."""
