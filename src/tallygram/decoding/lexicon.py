"""The words that the search can recognise: those of the model, and those of one call's phrases."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tallygram.decoding._spelling_trie import SpellingTrie
from tallygram.decoding.alphabet import Alphabet
from tallygram.runtime.arrays import Floats, WordIds
from tallygram.runtime.errors import UsageError, option, quoted, warn
from tallygram.runtime.parallel import blocks
from tallygram.scoring.model import Model, engine_of
from tallygram.text.words.vocabulary import Vocabulary

# The shares of a model's unigram probability that the labels must be able to spell, to be taken and to be taken
# without a warning. Punctuation and numbers can hold half of it in a model that fits well.
_LEAST_SHARE, _USUAL_SHARE = 0.1, 0.3
_EXAMPLES = 5


@dataclass(frozen=True)
class Lexicon:
    model: Model
    trie: SpellingTrie
    phrase_trie: SpellingTrie | None = None

    @classmethod
    def of(cls, model: Model, alphabet: Alphabet) -> "Lexicon":
        vocabulary = model.vocabulary
        words = np.arange(len(vocabulary), dtype=np.int32)
        log_probs = unigram_log_probs(model, words)
        log_probs[[vocabulary.start_id, vocabulary.end_id, vocabulary.unknown_id]] = -np.inf
        trie, spelt = spelling_trie(model, alphabet, _as_lines(vocabulary), words, log_probs)
        _check_coverage(vocabulary, 10 ** np.minimum(log_probs, 0), spelt)
        return cls(model, trie)


def unigram_log_probs(model: Model, words: WordIds) -> Floats:
    empty_history = model.start(False)
    # Small blocks, since each word takes two states while it is scored.
    parts = [engine_of(model).scorer.score_each(empty_history, words[part]) for part in blocks(len(words), divisor=16)]
    return np.concatenate(parts)


def spelling_trie(
    model: Model, alphabet: Alphabet, lines: str, words: WordIds, log_probs: Floats
) -> tuple[SpellingTrie, WordIds]:
    """The trie of those words that the labels can spell, and their ids. `lines` has each word on a line."""
    symbols, starts, stops, is_spelt = alphabet.spell(lines)
    for special in (model.vocabulary.start_id, model.vocabulary.end_id, model.vocabulary.unknown_id):
        is_spelt &= words != special
    return SpellingTrie(symbols, starts[is_spelt], stops[is_spelt], words[is_spelt], log_probs[is_spelt]), words[
        is_spelt
    ]


def examples(words: Iterable[str]) -> str:
    return ", ".join(map(quoted, list(dict.fromkeys(words))[:_EXAMPLES]))


def _as_lines(vocabulary: Vocabulary) -> str:
    text = vocabulary.text.copy()
    text[text == ord("\n")] = 0  # a token that was given in a list may hold one
    return np.insert(text, vocabulary.offsets[1:], ord("\n")).tobytes().decode(errors="replace")


def _check_coverage(vocabulary: Vocabulary, probs: Floats, spelt: WordIds) -> None:
    share = probs[spelt].sum() / (probs.sum() or 1)
    if share >= _USUAL_SHARE:
        return
    probs[spelt] = 0
    commonest = examples(vocabulary[word] for word in np.argsort(-probs)[:_EXAMPLES].tolist() if probs[word])
    message = (
        f"the labels can spell only {len(spelt):,} of the model's {len(vocabulary):,} words, which hold {share:.0%} of "
        f"its probability, and not {commonest or 'any other'}. Use a model of words in the labels' language and script"
        f"; for a script with no spaces, train it with {option('tokenize', 'words')}"
    )
    if share < _LEAST_SHARE:
        raise UsageError(message)
    warn(message)
