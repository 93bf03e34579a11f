"""The link between a neural model's token ids and the word ids of an n-gram model."""

import math

import numpy as np

from tallygram.runtime.checks import is_whole_number
from tallygram.runtime.errors import UsageError
from tallygram.scoring.scorer import Scorer
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.word_table import UNLISTED_ID


class TokenIdMap:
    """A two-way map between a neural model's `size` token ids and an n-gram model's word ids.

    A token id is *unlisted* if the n-gram model lacks its token. It is then scored as one unseen word, with a share of
    the probability of `<unk>`. Several token ids can map to one word, as all the unlisted ones map to `<unk>`.

    Attributes:
        size: The number of token ids.
        eos_id: The id that also gets the probability of `</s>`. None if there is none, or if it is `</s>` already.
        words: For each id, the word id to give to the scorer, which is UNLISTED_ID for an unlisted one.
        stored_words: The same, with the id of `<unk>` for an unlisted one.
        log_fractions: For each id, the natural log of the fraction that it gets of its stored word's probability.
        ids_by_word: All the ids, sorted by their stored word.
        word_starts: Where each word's ids start in `ids_by_word`, and then where the last word's end.
    """

    def __init__(self, scorer: Scorer, tokenizer: Tokenizer, size: int, eos_id: int | None) -> None:
        is_valid = is_whole_number(size) and size >= 1
        if not is_valid or not (eos_id is None or (is_whole_number(eos_id) and 0 <= eos_id < size)):
            raise UsageError(f"the number of ids must be 1 or more, and eos_id one of them, not {size} and {eos_id}")
        vocabulary = scorer.vocabulary
        listed = tokenizer.word_ids_of_tokens(vocabulary, size)
        is_unlisted = listed < 0
        self.size = int(size)
        self.words = np.where(is_unlisted, UNLISTED_ID, listed).astype(np.int32)
        self.stored_words = np.where(is_unlisted, vocabulary.unknown_id, listed).astype(np.int32)
        self.eos_id = None if eos_id is None or listed[eos_id] == vocabulary.end_id else int(eos_id)
        self.log_fractions = np.where(is_unlisted, -math.log(scorer.settings.unknown_words), 0.0)
        self.ids_by_word = np.argsort(self.stored_words, kind="stable").astype(np.int32)
        word_ids = np.arange(len(vocabulary) + 1)
        self.word_starts = np.searchsorted(self.stored_words[self.ids_by_word], word_ids).astype(np.int32)
