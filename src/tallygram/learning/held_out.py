"""The text that learning does not count: most of it is fitted, and the rest checks the result."""

from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.layout import Layout
from tallygram.ngrams.storage.segments import gather
from tallygram.runtime.arrays import Floats, Integers, Mask, WordIds
from tallygram.scoring.trie_scorer import TrieScorer
from tallygram.smoothing.tuning.held_out_text import Sampler
from tallygram.text.words.vocabulary import Vocabulary

_STRETCHES = 8  # few, so that the rest of the text seldom shares a document with them, yet from all over it
_LEAST_COPIED_TOKENS = 12  # a shorter sentence comes up again by chance, and a longer one because it was copied
_RUN_TOKENS = 25  # the checked tokens come in runs, since neighbours share histories
_CHECKED_TOKENS = 15_000
_LEAST_FITTED_FOR_ONE_CHECKED = 3


def set_aside(text: WordIds, vocabulary: Vocabulary, order: int) -> tuple[WordIds, WordIds]:
    """The text without some of its sentences, and those. Either may have none.

    They are taken in long stretches. Scattered ones would share their topics with the rest, as new text does not.
    """
    sampler, sentences = Sampler.of(vocabulary, order, len(text) - 1), text[1:]
    starts = np.flatnonzero(sentences == vocabulary.start_id)
    lengths, period = np.diff(starts, append=len(sentences)), len(sentences) / _STRETCHES
    is_aside = starts % period >= period - sampler.tokens / _STRETCHES
    hashes = sampler.hashes(sentences, starts)
    is_copy = np.isin(hashes, hashes[is_aside]) & (lengths >= _LEAST_COPIED_TOKENS)
    aside = sentences[np.repeat(is_aside, lengths)][: 2 * Sampler.most_tokens(order)]
    return text[np.append(True, np.repeat(~(is_aside | is_copy), lengths))], aside


@dataclass(frozen=True)
class LearningText:
    ids: WordIds  # sentences with their markers
    fitted: Integers  # places in `ids`
    checked: Integers
    is_known: Mask  # for each checked token, whether its word was counted

    @classmethod
    def of(cls, ids: WordIds, frequency: Integers, uniform: Floats) -> "LearningText":
        places = np.flatnonzero(uniform[ids] > 0)
        period = max(_LEAST_FITTED_FOR_ONE_CHECKED + 1, len(places) // _CHECKED_TOKENS)
        is_checked = np.arange(len(places)) // _RUN_TOKENS % period == period - 1
        is_known = gather(frequency, ids[places]) > 0
        # Fitting the unknown words too would raise the back-off weights for their sake, at the known words' cost.
        return cls(ids, places[is_known & ~is_checked], places[is_checked], is_known[is_checked])

    @property
    def can_check(self) -> bool:
        return len(self.checked) > 2 * _RUN_TOKENS and len(self.fitted) > 0

    def scores(self, model: Layout) -> Floats:
        """The log probability of each checked token."""
        return TrieScorer(model).score_ids(self.ids)[0][self.checked]

    def shows_gain(self, scores: Floats, over: Floats) -> bool:
        """Whether the first scores are higher in all, and by more than a standard error for the known words."""
        gains = scores - over
        of_runs = np.add.reduceat(gains * self.is_known, np.arange(0, len(gains), _RUN_TOKENS))
        return bool(gains.sum() > 0 and of_runs.mean() > of_runs.std(ddof=1) / np.sqrt(len(of_runs)))
