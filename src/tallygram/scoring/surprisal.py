"""A scored block as the columns of a table, with a row for each token or for each word as it was typed."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.printing import print_columns
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, Mask
from tallygram.runtime.errors import UsageError, option
from tallygram.scoring.model import Model
from tallygram.scoring.scored import ScoredBlock
from tallygram.text.blocks import Block
from tallygram.text.record_corpus import RecordBlock
from tallygram.text.spans import Places, Spans, places_in_groups, split_block
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import START, UNKNOWN

Column = Spans | NDArray[Any]
Result = TypeVar("Result")


@dataclass(frozen=True)
class SurprisalRows:
    columns: dict[str, Column]
    records: list[dict[str, Any]]  # the other fields of each record; none for plain text
    record_of_row: Places


@dataclass(frozen=True)
class Tabulator:
    model: Model
    by_word: bool
    with_entropy: bool
    bos: bool = True

    def __post_init__(self) -> None:
        if self.with_entropy and self.model.learns:
            raise UsageError(f"{option('entropy', True)} needs a model that does not learn as it reads, so no cache")
        if self.with_entropy and self.model.scorer.settings.unseen.gives_scores:
            self.model.scorer.settings.unseen.require_normalized("measure entropy")

    @property
    def names(self) -> list[str]:
        own = ["word", "surprisal"] if self.by_word else ["token", "log_prob", "surprisal", "order", "unknown"]
        return ["line", "position", *own, *["entropy"] * self.with_entropy]

    def names_beside(self, has_fields: bool) -> list[str]:
        """A table of words has `line` only where no field of a record says whose words they are."""
        return self.names[1:] if has_fields and self.by_word else self.names

    def each_block(self, blocks: Iterable[ScoredBlock], use: Callable[[SurprisalRows], Result]) -> Iterator[Result]:
        """The rows are made, and used, on the pool's threads."""

        def with_lines_before() -> Iterator[tuple[ScoredBlock, int]]:
            lines = 0
            for scored in blocks:
                yield scored, lines
                lines += len(scored.starts())

        return parallel.stream(lambda each: use(self._rows(*each)), with_lines_before())

    def _rows(self, scored: ScoredBlock, lines_before: int) -> SurprisalRows:
        starts, block = scored.starts(), scored.block
        sizes = np.diff(starts, append=len(scored.ids)) - 1
        tokens, edges = split_block(block.tokenized(scored.tokenizer))
        opening = _opening_markers(tokens, edges)
        if not self.by_word or block.listed or scored.tokenizer.name == "whitespace":  # each row is one token
            texts, edges = (tokens, edges) if not self.by_word or block.listed else split_block(block)
            line, position = np.repeat(np.arange(len(sizes)), sizes), places_in_groups(sizes)
            texts, lasts = texts.take((edges[:-1] + opening)[line] + position), starts[line] + 1 + position
            log_probs = scored.log_probs[lasts]
        else:
            texts, line, firsts, lasts = _words(scored, np.diff(edges) - 1, opening, sizes)
            position = places_in_groups(np.bincount(line))
            # A word that has no token of its own, such as one that the tokeniser drops, costs nothing.
            sums = np.add.reduceat(np.append(scored.log_probs, 0), np.column_stack([firsts, lasts + 1]).ravel())
            log_probs = np.where(firsts <= lasts, sums[::2], 0)
        columns: dict[str, Column] = {"line": line + lines_before + 1, "position": position + 1}
        columns |= {"word": texts, "token": texts, "log_prob": log_probs, "surprisal": -log_probs * math.log2(10) + 0.0}
        if not self.by_word:
            columns |= {"order": scored.orders[lasts].astype(np.int64), "unknown": scored.is_unknown()[lasts]}
        if self.with_entropy:
            columns["entropy"] = self._entropies(scored, lasts)
        columns = {name: columns[name] for name in self.names}
        if not isinstance(block, RecordBlock) or block.document_starts is None:
            return SurprisalRows(columns, [], line)
        kept = np.flatnonzero(scored.counted_sentences()[line])
        columns = {name: column.take(kept) for name, column in columns.items()}
        record = block.document_starts.searchsorted(line[kept], "right") - 1
        if self.by_word:
            columns["position"] = places_in_groups(np.bincount(record)) + 1
        return SurprisalRows(columns, block.other_fields(self.names), record)

    def _entropies(self, scored: ScoredBlock, places: Places) -> Floats:
        """Of the token that comes after each of these places. Nothing follows `</s>`, so that has 0."""
        model, entropies = self.model, np.zeros(len(scored.ids))
        entropy, words, ids = model.predictor.entropy, model.vocabulary.words, scored.ids.tolist()
        is_wanted = np.zeros(len(ids), bool)
        is_wanted[places] = scored.ids[places] != model.vocabulary.end_id
        for start, stop in pairwise([*scored.starts().tolist(), len(ids)]):
            state = model.start(self.bos)
            for place in range(start, stop):
                if place > start:
                    _, state = model.advance(state, words[ids[place]] if ids[place] >= 0 else UNKNOWN)
                if is_wanted[place]:
                    entropies[place] = entropy(state)
        return entropies[places]


def _opening_markers(tokens: Spans, edges: Places) -> Places:
    """How many `<s>` each line starts with. They stand for its start, and get no row."""
    counts, marker = np.zeros(len(edges) - 1, np.int64), np.frombuffer(START.encode(), np.uint8)
    lines = np.arange(len(counts))
    while len(lines):
        first = tokens.take(edges[lines] + counts[lines])
        has_marker: Mask = (tokens.text[first.starts[:, None] + np.arange(len(marker))] == marker).all(axis=1)
        lines = lines[has_marker & (first.stops - first.starts == len(marker))]
        counts[lines] += 1
    return counts


def _words(scored: ScoredBlock, tokens: Places, opening: Places, sizes: Places) -> tuple[Spans, Places, Places, Places]:
    """The typed words, the line of each, and the places of its first and last token among the scores.

    Of each line's `tokens`, the first few are `opening` markers. It has `sizes` scores, with any for its `</s>`.
    """
    words, edges = split_block(scored.block)
    line = np.repeat(np.arange(len(sizes)), np.diff(edges))
    ends = np.clip(_word_ends(words, edges, tokens, scored.tokenizer) - opening[line], 0, sizes[line])
    begins = np.roll(ends, 1)
    begins[edges[:-1]] = 0
    has_row = places_in_groups(np.diff(edges)) >= _opening_markers(words, edges)[line]
    has_row[edges[1:] - 1] = (ends > begins)[edges[1:] - 1]  # the added </s>, only if it was scored
    rows = np.flatnonzero(has_row)
    starts = scored.starts()[line[rows]]
    return words.take(rows), line[rows], starts + begins[rows] + 1, starts + ends[rows]


def _word_ends(words: Spans, edges: Places, tokens: Places, tokenizer: Tokenizer) -> Places:
    """How many of its line's tokens have come by the end of each word.

    A word owns the tokens that it adds after the word before it, so the space between them is part of the later one.
    """

    def count_tokens(lines: bytes) -> Places:
        return np.diff(split_block(Block(lines).tokenized(tokenizer))[1]) - 1

    is_first = np.isin(np.arange(len(words.starts)), edges)
    alone = count_tokens(print_columns([words, b"\n"], len(is_first)).tobytes())
    pairs = Spans(words.text, np.where(is_first, words.starts, np.roll(words.starts, 1)), words.stops)
    added = count_tokens(print_columns([pairs, b"\n"], len(is_first)).tobytes()) - np.roll(alone, 1) * ~is_first
    added[edges[1:] - 1] = 1  # the </s>
    ends: Places = np.cumsum(added)
    ends -= np.repeat((ends - added)[edges[:-1]], np.diff(edges))
    # Where pieces reach across spaces, pairs of words may not add up, and each start of the line is tokenised instead.
    for line in np.flatnonzero((ends[edges[1:] - 1] != tokens + 1) | (np.minimum.reduceat(added, edges[:-1]) < 0)):
        places = np.arange(edges[line], edges[line + 1] - 1)
        beginnings = accumulate(words.take(places).texts(), lambda text, word: text + b" " + word)
        counts = np.concatenate([count_tokens(text + b"\n") for text in beginnings])
        ends[places] = np.minimum.accumulate(counts[::-1])[::-1]
        ends[edges[line + 1] - 1] = tokens[line] + 1
    return ends
