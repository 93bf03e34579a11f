"""The words that the search can recognise: the model's words, and the words of any phrases given for one call."""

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

# Coverage is the fraction of a model's unigram probability that lies on words that the labels can spell. Punctuation
# and numbers can hold half of the probability even in a model that fits well.
_LEAST_COVERAGE = 0.1  # below which the model is refused
_USUAL_COVERAGE = 0.3  # below which there is a warning
_EXAMPLES = 5


@dataclass(frozen=True)
class Lexicon:
    """A language model, with tries that lead from spellings to its word ids.

    If phrases were given, `model` has them mixed in, and their words are in `phrase_trie`.
    """

    model: Model
    trie: SpellingTrie
    phrase_trie: SpellingTrie | None = None

    @classmethod
    def of(cls, model: Model, alphabet: Alphabet) -> "Lexicon":
        """Build the lexicon of a model's words, and check that the labels can spell enough of them."""
        vocabulary = model.vocabulary
        words = np.arange(len(vocabulary), dtype=np.int32)
        log_probs = unigram_log_probs(model, words)
        log_probs[[vocabulary.start_id, vocabulary.end_id, vocabulary.unknown_id]] = -np.inf
        trie, spelt = spelling_trie(model, alphabet, _as_lines(vocabulary), words, log_probs)
        _check_coverage(vocabulary, 10 ** np.minimum(log_probs, 0), spelt)
        return cls(model, trie)


def unigram_log_probs(model: Model, words: WordIds) -> Floats:
    """Return the model's log10 probability for each of these words, with no history."""
    scorer = engine_of(model).scorer
    empty_history = model.start(False)
    # The blocks are small, because each word takes two states while it is scored.
    return np.concatenate([scorer.score_each(empty_history, words[block]) for block in blocks(len(words), divisor=16)])


def spelling_trie(
    model: Model, alphabet: Alphabet, lines: str, words: WordIds, log_probs: Floats
) -> tuple[SpellingTrie, WordIds]:
    """Return a trie of the words that the labels can spell, and the ids of those words.

    `lines` has the text of one word on each line. `words` has their ids, and `log_probs` their unigram scores. `<s>`,
    `</s>` and `<unk>` are left out.
    """
    symbols, starts, stops, is_spelt = alphabet.spell(lines)
    for special in (model.vocabulary.start_id, model.vocabulary.end_id, model.vocabulary.unknown_id):
        is_spelt &= words != special
    spelt = words[is_spelt]
    return SpellingTrie(symbols, starts[is_spelt], stops[is_spelt], spelt, log_probs[is_spelt]), spelt


def examples(words: Iterable[str]) -> str:
    """Return the first few distinct words, quoted and separated by commas, for a message."""
    return ", ".join(map(quoted, list(dict.fromkeys(words))[:_EXAMPLES]))


def _as_lines(vocabulary: Vocabulary) -> str:
    """Return all the words as one string, with a line feed after each."""
    text = vocabulary.text.copy()
    # A token that was given in a list may contain a line feed, which must not split it here.
    text[text == ord("\n")] = 0
    return np.insert(text, vocabulary.offsets[1:], ord("\n")).tobytes().decode(errors="replace")


def _check_coverage(vocabulary: Vocabulary, probs: Floats, spelt: WordIds) -> None:
    """Warn, or raise a UsageError, if the words that the labels can spell hold too little of the probability.

    `probs` has each word's unigram probability, and may be overwritten. `spelt` has the ids of the spellable words.
    """
    total = probs.sum()
    fraction = probs[spelt].sum() / total if total else 0.0
    if fraction >= _USUAL_COVERAGE:
        return
    probs[spelt] = 0
    commonest = examples(vocabulary[word] for word in np.argsort(-probs)[:_EXAMPLES].tolist() if probs[word])
    message = (
        f"the labels can spell only {len(spelt):,} of the model's {len(vocabulary):,} words, "
        f"which hold {fraction:.0%} of its probability, and not {commonest or 'any other'}. "
        "Use a model of words in the labels' language and script; "
        f"for a script with no spaces, train it with {option('tokenize', 'words')}"
    )
    if fraction < _LEAST_COVERAGE:
        raise UsageError(message)
    warn(message)
