"""From a training corpus to its vocabulary and one array of word ids."""

import threading

import numpy as np

from tallygram.arrays import GrowingArray, WordIds
from tallygram.errors import counted, warn
from tallygram.parallel import Workers
from tallygram.text import files
from tallygram.text._words import WordTable
from tallygram.text.corpus import Block, Corpus
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary, new_table
from tallygram.text.vocabulary_rules import VocabularyRules


def encode_corpus(
    corpus: Corpus, tokenizer: Tokenizer, unk: str, rules: VocabularyRules, workers: Workers
) -> tuple[Vocabulary, WordIds]:
    """The ids are one `</s>`, and then each sentence with its `<s>` and `</s>`."""
    tables: dict[int, WordTable] = {}  # one for each thread, so that none waits for another

    def encode(block: Block) -> tuple[int, WordIds, int]:
        thread = threading.get_ident()
        if thread not in tables:
            tables[thread] = new_table()
        ids, stray_markers, _ = tables[thread].encode(block.tokenized(tokenizer), block.listed, training=True)
        return thread, ids, stray_markers

    collected = GrowingArray(np.int32, files.total_size(corpus.paths) or 0)
    collected.append(np.zeros(1, np.int32))
    parts: list[tuple[int, slice]] = []
    stray_markers = 0
    for thread, ids, strays in workers.map(encode, corpus.blocks(tokenizer)):
        parts.append((thread, collected.append(ids)))
        stray_markers += strays
    text = collected.array
    if len(text) == 1:
        raise corpus.empty_error()
    if stray_markers:
        warn(f"skipped {counted(stray_markers, 'sentence marker')} (<s> or </s>) found inside a line")

    merged = next(iter(tables.values()))
    merged_ids = {
        thread: np.arange(table.size) if table is merged else merged.add_all(*table.columns())
        for thread, table in tables.items()
    }
    vocabulary, sorted_ids = Vocabulary.sorted_from(merged, tokenizer.token(unk))
    final_ids = {thread: sorted_ids[ids] for thread, ids in merged_ids.items()}
    if not rules.keeps_all:
        counts = np.zeros(len(vocabulary), np.int64)
        for thread, places in parts:
            np.add.at(counts, final_ids[thread].take(text[places]), 1)
        vocabulary, ruled_ids = rules.apply(vocabulary, counts)
        final_ids = {thread: ruled_ids[ids] for thread, ids in final_ids.items()}

    def renumber(part: tuple[int, slice]) -> None:
        thread, places = part
        text[places] = final_ids[thread].take(text[places])

    workers.run(renumber, parts)
    text[0] = vocabulary.end_id
    return vocabulary, text


class KeptText:
    """A text that is read at once, so that a fault in it shows early, and encoded when the vocabulary is known."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer) -> None:
        self.paths = corpus.paths
        self._blocks = [(block.tokenized(tokenizer), block.listed) for block in corpus.blocks(tokenizer)]
        no_words = new_table()
        if not any(len(no_words.encode(*block)[0]) for block in self._blocks):
            raise corpus.empty_error("held-out text")

    def ids(self, vocabulary: Vocabulary) -> WordIds:
        return np.concatenate([vocabulary.table.encode(*block)[0] for block in self._blocks])
