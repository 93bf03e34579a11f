"""The held-out text of learned smoothing. Most of it is used for fitting, and the rest for checking the result."""

from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.layout import Layout
from tallygram.ngrams.storage.segments import gather
from tallygram.runtime.arrays import Floats, Integers, Mask, WordIds
from tallygram.scoring.trie_scorer import TrieScorer
from tallygram.smoothing.tuning.held_out_text import Sampler
from tallygram.text.words.vocabulary import Vocabulary

# Text is set aside in this many stretches. They are few enough that they seldom have a document in common with the
# rest, and many enough to cover the whole corpus.
_STRETCHES = 8
_LEAST_COPIED_TOKENS = 12  # A repeated sentence of this length is taken to be a copy. Shorter ones recur by chance.
_RUN_TOKENS = 25  # Tokens are checked in runs of this length, since neighbouring tokens overlap in their histories.
_CHECKED_TOKENS = 15_000  # The number of checked tokens to aim for in a long text.
_LEAST_FITTED_FOR_ONE_CHECKED = 3


def set_aside(text: WordIds, vocabulary: Vocabulary, order: int) -> tuple[WordIds, WordIds]:
    """Split a training text. Return the text that remains and the sentences set aside.

    Either part may be empty. The sentences are set aside in long stretches of consecutive ones. Scattered sentences
    would share their topics with the remaining text, and so would be easier to predict than new text is. If a long
    sentence is set aside, any other copies of it are removed from the remaining text too.
    """
    sentences = text[1:]  # The first id only marks the start of the text.
    sampler = Sampler.of(vocabulary, order, len(sentences))
    starts = np.flatnonzero(sentences == vocabulary.start_id)
    lengths = np.diff(starts, append=len(sentences))
    period = len(sentences) / _STRETCHES  # The end of each period is set aside.
    is_aside = starts % period >= period - sampler.tokens / _STRETCHES
    hashes = sampler.hashes(sentences, starts)
    is_copy = np.isin(hashes, hashes[is_aside]) & (lengths >= _LEAST_COPIED_TOKENS)
    aside = sentences[np.repeat(is_aside, lengths)][: 2 * Sampler.most_tokens(order)]
    return text[np.append(True, np.repeat(~(is_aside | is_copy), lengths))], aside


@dataclass(frozen=True)
class LearningText:
    """A held-out text whose tokens are divided into ones to fit the networks on and ones to check the model on."""

    ids: WordIds  # The sentences end to end, each between <s> and </s>.
    fitted: Integers  # The positions in `ids` of the tokens to fit on.
    checked: Integers  # The positions in `ids` of the tokens to check on.
    is_known: Mask  # For each checked token, whether its word was seen in the training text.

    @classmethod
    def of(cls, ids: WordIds, frequency: Integers, uniform: Floats) -> "LearningText":
        """Divide the tokens of the held-out text `ids` into ones to fit on and ones to check on.

        A token is left out if its word has the probability 0 in `uniform`. `frequency` has each word's count in the
        training text. A word whose count is 0 may be checked on, but is never fitted on.
        """
        positions = np.flatnonzero(uniform[ids] > 0)
        period = max(_LEAST_FITTED_FOR_ONE_CHECKED + 1, len(positions) // _CHECKED_TOKENS)
        is_checked = np.arange(len(positions)) // _RUN_TOKENS % period == period - 1
        is_known = gather(frequency, ids[positions]) > 0
        # Fitting the unknown words too would raise the back-off weights for their sake, at the known words' cost.
        return cls(ids, positions[is_known & ~is_checked], positions[is_checked], is_known[is_checked])

    @property
    def can_check(self) -> bool:
        """Whether there are enough tokens both to fit and to check."""
        return len(self.checked) > 2 * _RUN_TOKENS and len(self.fitted) > 0

    def scores(self, model: Layout) -> Floats:
        """Return the log probability that a model gives to each checked token."""
        return TrieScorer(model).score_ids(self.ids)[0][self.checked]

    def shows_gain(self, scores: Floats, over: Floats) -> bool:
        """Say whether one model's log probabilities, `scores`, clearly beat another model's, `over`.

        Two tests must pass. First, `scores` must have the higher sum. Second, the gain must be larger than its noise.
        For that, the tokens are cut into stretches, and each stretch's gain is the sum of `scores - over` for its
        tokens whose words were seen in training. The mean gain of the stretches must exceed its standard error.
        """
        gains = scores - over
        of_runs = np.add.reduceat(gains * self.is_known, np.arange(0, len(gains), _RUN_TOKENS))
        return bool(gains.sum() > 0 and of_runs.mean() > of_runs.std(ddof=1) / np.sqrt(len(of_runs)))
