"""Restore the spaces to text that has lost them, with a lattice of all the words that it could hold.

Usage: python spaces.py TRAIN TEST

Both files have one tokenised sentence on each line. The script removes the spaces from TEST, and reports the F1 score
of the words that it finds again.
"""

import sys
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

import tallygram as tg

LONGEST_WORD = 24
LETTER_SCORE = -1.4  # log10(1 / 26) for each letter of an unknown word, so that such words do not swallow others.


def arcs_of(text: str, known: set[str]) -> Iterator[tuple[int, int, str, float]]:
    """Yield an arc for each stretch of the text that could be a word. A node is an offset into the text."""
    for start in range(len(text)):
        for stop in range(start + 1, min(start + LONGEST_WORD, len(text)) + 1):
            word = text[start:stop]
            if word in known:
                yield start, stop, word, 0.0
            elif word.isalnum() or len(word) == 1:
                yield start, stop, word, LETTER_SCORE * len(word)


def restore(model: tg.Model, texts: list[str]) -> list[list[str]]:
    """Return the words of each text."""
    known = set(model.vocabulary)
    return [path.choices for path in model.best_path_batch({"arcs": arcs_of(text, known)} for text in texts)]


def spans(sentences: list[list[str]]) -> set[tuple[int, int]]:
    """Return the offsets at which each word starts and stops, in the whole text without its spaces."""
    return set(pairwise(accumulate((len(word) for words in sentences for word in words), initial=0)))


def main(train: str, test: str) -> None:
    sentences = [line.split() for line in Path(test).read_text("utf-8-sig").splitlines() if line.strip()]
    right = spans(sentences)
    for name, order in (("without context", 1), ("with context", 3)):
        found = spans(restore(tg.train(train, order), list(map("".join, sentences))))
        print(f"{name}: {2 * len(found & right) / (len(found) + len(right)):.2%} F1 of words")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
