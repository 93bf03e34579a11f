"""Turn pinyin without tones into Chinese characters, as an input method does. pypinyin gives the readings.

Usage: python pinyin.py TRAIN TEST

Both files have one Chinese sentence on each line. The script spells TEST in pinyin, and counts the characters that it
gets back.
"""

import math
import sys
from collections import Counter, defaultdict
from pathlib import Path

from pypinyin import lazy_pinyin

import tallygram as tg


def syllables(sentence: str) -> list[str]:
    """Return the syllable of each character. A character with no reading, such as a comma, stands for itself."""
    return lazy_pinyin(sentence, errors=list)


def read_sentences(path: str) -> list[str]:
    """Return the lines of a file without their spaces."""
    return ["".join(line.split()) for line in Path(path).read_text("utf-8-sig").splitlines()]


def candidates_by_syllable(sentences: list[str]) -> dict[str, dict[str, float]]:
    """Return the characters that each syllable spells in the sentences, each with log10 P(syllable | character)."""
    characters = Counter("".join(sentences))
    readings = Counter(pair for sentence in sentences for pair in zip(syllables(sentence), sentence, strict=True))
    candidates: dict[str, dict[str, float]] = defaultdict(dict)
    for (syllable, character), count in readings.items():
        candidates[syllable][character] = math.log10(count / characters[character])
    return candidates


def main(train: str, test: str) -> None:
    training, right = read_sentences(train), read_sentences(test)
    candidates = candidates_by_syllable(training)
    many = [[candidates.get(syllable, syllable) for syllable in syllables(sentence)] for sentence in right]
    for name, order in (("without context", 1), ("with context", 3)):
        paths = tg.train(training, order, tokenize="chars").best_path_batch(many, spaces=False)
        matches = [
            found == character
            for path, sentence in zip(paths, right, strict=True)
            for found, character in zip(path.choices, sentence, strict=True)
            if syllables(character) != [character]  # Punctuation, digits and Latin letters are not counted.
        ]
        print(f"{name}: {sum(matches) / len(matches):.2%} of characters right")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
