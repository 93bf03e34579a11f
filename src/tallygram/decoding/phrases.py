"""Favouring the names and other phrases that a caller expects, which are also known as hot words.

A small model of the phrases is mixed with the main model during the search, and their words get a small trie of their
own. So nothing of the main model is copied.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from tallygram.adapting.mixture import Mixture
from tallygram.adapting.words import ExtendedVocabulary
from tallygram.counting.encoded import EncodedText
from tallygram.decoding.alphabet import Alphabet
from tallygram.decoding.lexicon import Lexicon, examples, spelling_trie, unigram_log_probs
from tallygram.runtime.errors import warn
from tallygram.scoring.model import Model, engine_of
from tallygram.smoothing.estimate import Estimation, estimate_from_counts
from tallygram.smoothing.methods.witten_bell import WittenBell
from tallygram.text.corpus import Corpus
from tallygram.text.encode import Encoder
from tallygram.text.options import TextOptions
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import SPECIAL_WORDS

_ORDER = 3  # enough to tell apart phrases that share a word


def with_phrases(lexicon: Lexicon, alphabet: Alphabet, phrases: Sequence[str], weight: float) -> Lexicon:
    """Return a lexicon that also has the phrases' words. Its model gives the phrases `weight` of the probability."""
    model = lexicon.model
    tokenizer = engine_of(model).tokenizer
    sentences = []
    for phrase in phrases:
        tokens = tokenizer.split(alphabet.in_case(phrase, alphabet.word_case))
        if sentence := [token for token in tokens if token not in SPECIAL_WORDS]:
            sentences.append(sentence)
    words = list(dict.fromkeys(word for sentence in sentences for word in sentence))
    if not words:
        return lexicon
    if unspellable := alphabet.unspellable(words):
        warn(
            f"the labels cannot spell {len(unspellable):,} of the phrases' words, such as {examples(unspellable)}, so "
            f"those cannot be recognised. Write them as they are spoken, in the labels' letters"
        )
    mixture = Mixture([model, _phrase_model(sentences, model.tokenizer)], weights=[1 - weight, weight])
    if cast(ExtendedVocabulary, mixture.vocabulary).base is not model.vocabulary:
        # The phrases' words far outnumber the model's, so the mixture has kept their ids and changed the model's.
        return Lexicon.of(mixture, alphabet)
    ids = np.array([mixture.vocabulary.id(word) for word in words], np.int32)
    lines = "".join(word + "\n" for word in words)
    phrase_trie, _ = spelling_trie(mixture, alphabet, lines, ids, unigram_log_probs(mixture, ids))
    return Lexicon(mixture, lexicon.trie, phrase_trie)


def _phrase_model(sentences: list[list[str]], tokenizer: Tokenizer | None) -> Model:
    """Train a small model on the phrases.

    It uses Witten-Bell smoothing, which works on however short a list. Its vocabulary is closed, so that it spends no
    probability on other words.
    """
    encoder = Encoder(Corpus(sentences=sentences), TextOptions(closed_vocab=True).reading)
    counts = EncodedText.read(encoder).count(_ORDER)
    layout = estimate_from_counts(counts, Estimation(WittenBell()))
    return Model(layout.with_settings(tokenizer=tokenizer))
