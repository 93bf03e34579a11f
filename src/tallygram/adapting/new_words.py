"""Turning text into a model's ids, with further ids for the words that it lacks."""

from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import Bytes, Floats, WordIds
from tallygram.scoring.model import Model, engine_of
from tallygram.text.blocks import Block
from tallygram.text.tokenizing.subwords import UNKNOWN_PIECE_IN_QUERIES
from tallygram.text.words.vocabulary import Vocabulary
from tallygram.text.words.word_table import NO_WORD_ID, UNLISTED_ID, WordTable

_LONGEST_WORD = 100  # bytes; a longer token is not learnt, so that the words' memory is bounded too


class SentenceOptions(NamedTuple):
    bos: bool = True
    eos: bool = True
    keep_blank: bool = False  # whether a blank line is an empty sentence


class NewWords:
    def __init__(self, model: Model, known: Vocabulary) -> None:
        """`known` is the model's vocabulary, or one that extends it. `table` gets the words that it lacks."""
        self._model, self.table = model, WordTable(known.table)

    def encode(self, block: Block, framing: SentenceOptions) -> tuple[WordIds, list[int]]:
        """The ids, and if the block has records, the places where those start and end."""
        split, records = block.tokenized(engine_of(self._model).tokenizer), block.document_starts
        options = {"bos": framing.bos, "eos": framing.eos, "keep_blank": framing.keep_blank or records is not None}
        ids, _, _ = self.table.encode(split.data, split.listed, **options, mark_unlisted=True, learning=True)
        if self.table.size:
            self._unlearn_unfit_words(ids)
        if records is None:
            return ids, []
        starts = np.flatnonzero((ids == self._model.vocabulary.start_id) | (ids == NO_WORD_ID))
        lengths = np.diff(starts, append=len(ids))
        is_kept = (lengths > 1 + framing.eos) | framing.keep_blank
        edges = np.append([0], np.cumsum(lengths * is_kept))[np.append(records, len(starts))]
        return ids[np.repeat(is_kept, lengths)], edges.tolist()

    def model_scores(self, ids: WordIds) -> tuple[Floats, Bytes]:
        """With each word that the model lacks scored as `<unk>` itself."""
        vocabulary, own_ids = self._model.vocabulary, ids.copy()
        own_ids[(ids >= len(vocabulary)) | (ids == UNLISTED_ID)] = vocabulary.unknown_id
        return engine_of(self._model).score_ids(own_ids)

    def _unlearn_unfit_words(self, ids: WordIds) -> None:
        """Another spelling of `<unk>` is no new word. Nor is a very long token, or a piece whose text is unknown."""
        alias = engine_of(self._model).tokenizer.token(engine_of(self._model).scorer.settings.unk)
        if (alias_id := self.table.id(alias.encode())) >= self.table.first_id:
            ids[ids == alias_id] = self._model.vocabulary.unknown_id
        if (piece_id := self.table.id(UNKNOWN_PIECE_IN_QUERIES.encode())) >= self.table.first_id:
            ids[ids == piece_id] = UNLISTED_ID
        offsets = self.table.columns()[1]
        if (too_long := (offsets[1:] - offsets[:-1] > _LONGEST_WORD).nonzero()[0]).size:
            ids[np.isin(ids, self.table.first_id + too_long)] = UNLISTED_ID
