"""Labels, models and made-up acoustic frames for the tests of decoding."""

import string

import numpy as np

import tallygram as tg

LETTERS = ["<pad>", "<unk>", "|", *string.ascii_uppercase]


def train(sentences, order=2, **options):
    return tg.train(sentences, order, "witten-bell", **options)


def spoken(pieces, labels=LETTERS, noise=0.0, seed=0):
    """Logits in which each piece holds one frame, and a blank the next. The blank is label 0."""
    if isinstance(pieces, str):
        pieces = pieces.upper().replace(" ", "|")
    logits = 30 * np.eye(len(labels))[[column for piece in pieces for column in (labels.index(piece), 0)]]
    return logits + np.random.default_rng(seed).normal(0, noise, logits.shape)


def mumbled(text, index, other, lead):
    """In the letter at this index, the other letter is ahead by so much."""
    logits = spoken(text)
    logits[2 * index, LETTERS.index(other.upper())] = 30 + lead
    return logits


def with_value(value, columns):
    logits = spoken("the")
    logits[3, columns] = value
    return logits
