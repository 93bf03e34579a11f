"""Restore capital letters and accents to text that has lost them.

Usage: python case_and_accents.py TRAIN TEST

Both files have one sentence on each line. The script strips TEST of its capitals and accents, and counts the tokens
that it gets back.
"""

import sys
import unicodedata
from collections import defaultdict
from pathlib import Path

import tallygram as tg


def stripped(word: str) -> str:
    """Return a word in lower case and without accents."""
    return "".join(each for each in unicodedata.normalize("NFD", word.lower()) if not unicodedata.combining(each))


def restore(model: tg.Model, sentences: list[list[str]]) -> list[list[str]]:
    """Choose for each stripped word one of the forms that it has in the model's vocabulary."""
    forms = defaultdict(list)
    for word in model.vocabulary:
        forms[stripped(word)].append(word)
    many = ([forms.get(word, word) for word in words] for words in sentences)
    return [path.choices for path in model.best_path_batch(many)]


def main(train: str, test: str) -> None:
    lines = Path(test).read_text("utf-8-sig").splitlines()
    right = list(map(tg.Tokenizer("words").split, lines))
    bare = [list(map(stripped, words)) for words in right]
    for name, order in (("without context", 1), ("with context", 3)):
        restored = restore(tg.train(train, order, tokenize="words"), bare)
        matches = [a == b for pair in zip(restored, right, strict=True) for a, b in zip(*pair, strict=True)]
        print(f"{name}: {sum(matches) / len(matches):.2%} of tokens right")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
