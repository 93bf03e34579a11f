"""From a training corpus to its vocabulary and one array of word ids."""

import threading
from itertools import accumulate

import numpy as np

from tallygram.arrays import WordIds
from tallygram.errors import counted, warn
from tallygram.parallel import Workers
from tallygram.text._words import WordTable
from tallygram.text.corpus import Block, Corpus
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary, new_table


def encode_corpus(
    corpus: Corpus, tokenizer: Tokenizer, unk: str, workers: Workers
) -> tuple[Vocabulary, WordIds]:
    """The ids are one `</s>`, and then each sentence with its `<s>` and `</s>`."""
    tables: dict[int, WordTable] = {}  # one for each thread, so that none waits for another

    def encode(block: Block) -> tuple[int, WordIds, int]:
        thread = threading.get_ident()
        if thread not in tables:
            tables[thread] = new_table()
        ids, stray_markers, _ = tables[thread].encode(block.tokenized(tokenizer), block.listed, training=True)
        return thread, ids, stray_markers

    parts = workers.run(encode, corpus.blocks(tokenizer))
    starts = list(accumulate((len(ids) for _, ids, _ in parts), initial=1))
    if starts[-1] == 1:
        raise corpus.empty_error()
    if stray_markers := sum(count for _, _, count in parts):
        warn(f"skipped {counted(stray_markers, 'sentence marker')} (<s> or </s>) found inside a line")

    merged = next(iter(tables.values()))
    merged_ids = {
        thread: np.arange(table.size) if table is merged else merged.add_all(*table.columns())
        for thread, table in tables.items()
    }
    vocabulary, sorted_ids = Vocabulary.sorted_from(merged, tokenizer.token(unk))
    final_ids = {thread: sorted_ids[ids] for thread, ids in merged_ids.items()}

    text = np.empty(starts[-1], np.int32)
    text[0] = vocabulary.end_id

    def renumber(part: int) -> None:
        thread, ids, _ = parts[part]
        final_ids[thread].take(ids, out=text[starts[part] : starts[part + 1]], mode="wrap")

    workers.run(renumber, range(len(parts)))
    return vocabulary, text
