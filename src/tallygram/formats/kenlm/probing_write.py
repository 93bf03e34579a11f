"""Writing a probing file. probing.py describes its flags."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.kenlm._tables import extend_keys, insert
from tallygram.formats.kenlm.header import WORD_SLOT
from tallygram.formats.kenlm.options import KenlmOptions
from tallygram.formats.kenlm.values import values_to_store
from tallygram.formats.kenlm.words import ids_by_spelling, spellings
from tallygram.io.output import Writer
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.segments import Segments
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, Logs, Mask, WordIds
from tallygram.runtime.parallel import blocks
from tallygram.text.word_table import word_hashes


def write_probing(model: Layout, options: KenlmOptions, out: Writer) -> None:
    vocabulary, header = model.vocabulary, options.header(model.sizes)
    words = ids_by_spelling(vocabulary)
    ending = spellings(vocabulary, words) if header.has_words else b""
    file_ids, word_slots = np.argsort(words).astype(np.int32), np.zeros(header.slots(1), WORD_SLOT)
    hashes = word_hashes(vocabulary.text, vocabulary.offsets)[words[1:]]
    insert(word_slots, hashes, np.arange(1, len(words), dtype=np.uint32)[:, None])
    out.write(header.packed() + np.array([0, len(words)], "<u4").tobytes())
    out.write(word_slots)

    def table(rows: _HashedOrder) -> NDArray[np.void]:
        """One thread fills a table, in the sequence of the rows, so the file does not depend on the threads."""
        kind = header.slot_type(rows.order)
        if rows.order == 1:
            values = _values(model, rows, slice(0, len(words)), is_top=False)[words]
            return np.append(values.view(kind), np.zeros(1, kind))
        slots = np.zeros(header.slots(rows.order), kind)
        for block in blocks(len(rows.keys)):
            insert(
                slots, rows.keys[block], _values(model, rows, block, rows.order == len(header.sizes)).view(np.uint32)
            )
            parallel.between_blocks()
        return slots

    orders = list(
        _hashed_orders(model.trie, file_ids, len(header.sizes))
    )  # first, so that writing overlaps the filling
    with progress.stage("Writing hash tables", options.model_bytes(model.sizes)) as advance:
        for slots in parallel.stream(table, orders):
            out.write(slots, advance)
            del slots  # before the next one is made
    out.write(ending)


@dataclass(frozen=True)
class _HashedOrder:
    order: int
    keys: NDArray[np.uint64]
    is_suffix: Mask  # of a row of the order above


def _hashed_orders(trie: Trie, file_ids: WordIds, top: int) -> Iterator[_HashedOrder]:
    keys, links = file_ids.astype(np.uint64), trie.suffix_links()
    for order in range(1, top + 1):
        suffixes = next(links, np.empty(0, np.int32))
        is_suffix, longer_keys = np.zeros(len(keys), bool), np.empty(len(suffixes), np.uint64)
        if len(suffixes):
            parallel.run(
                partial(_extend, trie.first_rows(order + 1), file_ids, keys, suffixes, is_suffix, longer_keys),
                blocks(len(suffixes)),
            )
        yield _HashedOrder(order, keys, is_suffix)
        keys = longer_keys


def _extend(
    first_rows: Integers,
    file_ids: WordIds,
    keys: NDArray[np.uint64],
    suffixes: Integers,
    is_suffix: Mask,
    out: NDArray[np.uint64],
    block: slice,
) -> None:
    """Work out the keys of some rows of the next order, and mark their suffixes."""
    first_words = Segments.around(first_rows, block)
    extend_keys(keys, suffixes[block], first_words.spread(file_ids[first_words.histories]), out[block])
    is_suffix[suffixes[block]] = True


def _values(model: Layout, rows: _HashedOrder, block: slice, is_top: bool) -> Logs:
    """One line for each row, with its flags."""
    log_probs, log_backoffs = values_to_store(model, rows.order, block)
    if is_top:
        return log_probs[:, None]
    return np.column_stack([np.copysign(log_probs, rows.is_suffix[block] - np.float32(0.5)), log_backoffs])
