"""`tallygram demo`, which trains and queries a small model, using Python's built-in help as its corpus."""

import itertools
import random
import re
import textwrap
import time
from argparse import ArgumentParser, Namespace

from tallygram.api.building import train
from tallygram.scoring.model import Model

SUMMARY = "Train and query a small model, with no download."
EXAMPLE = "tallygram demo"

_ORDER = 4
_HELD_OUT_EVERY = 10
_SENTENCE = "the value of the expression is returned ."
_HISTORY = "the name of the"


def add_arguments(parser: ArgumentParser) -> None:
    """The demo has no options."""


def run(options: Namespace) -> None:
    """Train the model, and print what it makes of a few sentences."""
    sentences = _reference_manual()
    held_out = sentences[::_HELD_OUT_EVERY]
    training = [sentence for number, sentence in enumerate(sentences) if number % _HELD_OUT_EVERY]

    started = time.perf_counter()
    model = train(training, _ORDER, tokenize="words", lowercase=True)
    milliseconds = 1000 * (time.perf_counter() - started)
    print(f"Trained a modified Kneser-Ney {_ORDER}-gram on Python's built-in help:")
    print(f"{len(training):,} sentences, {sum(model.ngrams):,} n-grams, {milliseconds:.0f} ms.\n")

    result = model.evaluate(held_out)
    print(f"Perplexity on {result.sentences} held-out sentences: {result.perplexity:.1f}")
    print(f"A blind guess among its words would get {len(model.vocabulary) - 1:,}.\n")

    words = _SENTENCE.split()
    _show("A good sentence", model, words)
    _show("The same words, scrambled", model, random.Random(0).sample(words, len(words)))
    guesses = ", ".join(f"{word} {prob:.0%}" for word, prob in model.predict(_HISTORY, 5))
    print(f'After "{_HISTORY}" it expects: {guesses}')
    attempts = (model.generate(seed=seed, temperature=0.7) for seed in itertools.count())
    sentence = next(text for text in attempts if 60 < len(text) < 140)
    print(textwrap.fill(f'And it writes: "{sentence}"', 79), end="\n\n")
    print("On your own text, one sentence a line:")
    print("  tallygram train corpus.txt -o my.tally")
    print("  tallygram perplexity my.tally test.txt")


def _reference_manual() -> list[str]:
    """Return the distinct sentences of Python's help topics.

    Repeats are dropped, so that a held-out sentence cannot also be in the training text.
    """
    from pydoc_data.topics import topics

    passages = (passage for text in topics.values() for passage in re.split(r"\n\s*\n|(?<=[a-z)][.?!])\s+", text))
    sentences = (" ".join(passage.split()) for passage in passages if re.fullmatch(r"\s*[A-Z][^*=|]+[.?!]", passage))
    return list(dict.fromkeys(sentences))


def _show(title: str, model: Model, words: list[str]) -> None:
    """Print the score of a sentence, and a line with a bar for each of its tokens."""
    print(f"{title}: log10 probability {model.score(words):.2f}")
    print(f"  {'word':<12}{'log10':>6}  {'matched':<9}surprise")
    for token in model.score_tokens(words):
        print(f"  {token.text:<12}{token.log_prob:>6.2f}  {token.order}-gram   {'#' * round(-6 * token.log_prob)}")
    print()
