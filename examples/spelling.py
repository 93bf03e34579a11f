"""Correct spelling, with RapidFuzz for the candidates and a trigram model to choose among them.

Usage: python spelling.py TRAIN TEST

Both files have one tokenised sentence on each line. The script puts random typos into TEST, and counts the wrong words
that remain after correction.
"""

import math
import random
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from string import ascii_lowercase

from rapidfuzz import process
from rapidfuzz.distance import OSA

import tallygram as tg

TYPO_RATE = 0.1  # The fraction of the words of three or more letters that get a typo.
KINDS_OF_EDIT = 4  # A letter is dropped, added, replaced, or swapped with the next.


def edit_score(meant: str, typed: str) -> float:
    """Return log10 P(typed | meant) for a typo of one edit, if all kinds, positions and letters are equally likely."""
    has_new_letter = bool(Counter(typed) - Counter(meant))
    possible_edits = KINDS_OF_EDIT * len(meant) * (len(ascii_lowercase) if has_new_letter else 1)
    return math.log10(TYPO_RATE / possible_edits)


class Corrector:
    """Offers the words that are one edit away from each typed word, and lets a model choose."""

    def __init__(self, vocabulary: tg.Vocabulary) -> None:
        self.words_by_length: dict[int, list[str]] = defaultdict(list)
        for word in filter(str.isalpha, vocabulary):
            self.words_by_length[len(word)].append(word)
        self.candidates = cache(self._candidates)

    def _candidates(self, typed: str) -> dict[str, float]:
        """Return the words that may have been meant, with their log10 scores. A word far from all others stays."""
        scores = {}
        if typed.isalpha():
            for length in range(len(typed) - 1, len(typed) + 2):
                words = self.words_by_length[length]
                for word, edits, _ in process.extract(typed, words, scorer=OSA.distance, score_cutoff=1, limit=None):
                    scores[word] = edit_score(word, typed) if edits else 0.0
        return scores or {typed: 0.0}

    def correct(self, model: tg.Model, sentences: list[list[str]]) -> list[list[str]]:
        """Return the words of each sentence as the model corrects them."""
        many = (list(map(self.candidates, words)) for words in sentences)
        return [path.choices for path in model.best_path_batch(many)]


def with_typos(sentences: list[list[str]]) -> list[list[str]]:
    """Return the sentences with a letter dropped, added, replaced or swapped in some words. The seed is fixed."""
    generator = random.Random(0)

    def typed(word: str) -> str:
        if len(word) < 3 or not word.isalpha() or generator.random() >= TYPO_RATE:
            return word
        at, letter = generator.randrange(len(word) - 1), generator.choice(ascii_lowercase)
        first, second = word[at : at + 2]
        edited = generator.choice([second, letter + first + second, letter + second, second + first])
        return word[:at] + edited + word[at + 2 :]

    return [list(map(typed, words)) for words in sentences]


def accuracy(found: list[list[str]], right: list[list[str]]) -> float:
    """Return the fraction of the words that are right."""
    matches = [a == b for pair in zip(found, right, strict=True) for a, b in zip(*pair, strict=True)]
    return sum(matches) / len(matches)


def main(train: str, test: str) -> None:
    right = [line.split() for line in Path(test).read_text("utf-8-sig").splitlines()]
    typed = with_typos(right)
    print(f"as typed: {accuracy(typed, right):.2%} of words right")
    trigrams = tg.train(train, 3)
    corrector = Corrector(trigrams.vocabulary)
    for name, model in (("without context", tg.train(train, 1)), ("with context", trigrams)):
        corrected = corrector.correct(model, typed)
        print(f"{name}: {accuracy(corrected, right):.2%} of words right")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
