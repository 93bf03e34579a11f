"""A scored block as the columns of a table, with a row for each token or for each word as it was typed."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, Mask
from tallygram.runtime.errors import UsageError, option, quoted, warn
from tallygram.scoring.model import Model, engine_of
from tallygram.scoring.scored import ScoredBlock
from tallygram.scoring.surprisal.record_columns import RecordColumn, named_records
from tallygram.scoring.surprisal.word_tokens import word_ends
from tallygram.text.grouped_rows import GroupBlock
from tallygram.text.record_corpus import RecordBlock
from tallygram.text.spans import Places, Spans, places_in_groups, split_block
from tallygram.text.words.vocabulary import START, UNKNOWN

Column = Spans | NDArray[Any]
Result = TypeVar("Result")

# Spaces that look like the plain one, but do not separate words: the no-break space, and those of other widths.
_OTHER_SPACES = "\u00a0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_OTHER_SPACE = re.compile("|".join(_OTHER_SPACES).encode())


@dataclass(frozen=True)
class SurprisalRows:
    columns: dict[str, Column]
    records: list[dict[RecordColumn, Any]]  # the other fields of each record; none for plain text
    record_of_row: Places
    joined_words: str | None  # the first row that is several words with one of _OTHER_SPACES between them


@dataclass(frozen=True)
class Tabulator:
    model: Model
    by_word: bool
    with_entropy: bool
    bos: bool = True

    def __post_init__(self) -> None:
        if self.with_entropy and engine_of(self.model).learns:
            raise UsageError(f"{option('entropy', True)} needs a model that does not learn as it reads, so no cache")
        if self.with_entropy and engine_of(self.model).scorer.settings.unseen.gives_scores:
            engine_of(self.model).scorer.settings.unseen.require_normalized("measure entropy")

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

        def made_and_used(each: tuple[ScoredBlock, int]) -> tuple[Result, str | None]:
            rows = self._rows(*each)
            return use(rows), rows.joined_words

        has_warned = False
        for result, joined_words in parallel.stream(made_and_used, with_lines_before()):
            if joined_words and not has_warned:
                _warn_of_joined_words(joined_words)
                has_warned = True
            yield result

    def _rows(self, scored: ScoredBlock, lines_before: int) -> SurprisalRows:
        starts, block = scored.starts(), scored.block
        sizes = np.diff(starts, append=len(scored.ids)) - 1
        tokens, edges = split_block(block.tokenized(scored.tokenizer))
        opening, token_counts = _opening_markers(tokens, edges), np.diff(edges) - 1
        words_are_tokens = block.listed or scored.tokenizer.name == "whitespace"
        if words_are_tokens or not self.by_word:  # each row is one token
            spans, edges = (tokens, edges) if not self.by_word or block.listed else split_block(block)
            line, position = np.repeat(np.arange(len(sizes)), sizes), places_in_groups(sizes)
            indexes, lasts = (edges[:-1] + opening)[line] + position, starts[line] + 1 + position
            log_probs = scored.log_probs[lasts]
        else:
            spans, indexes, line, firsts, lasts = _words(scored, token_counts, opening, sizes)
            position = places_in_groups(np.bincount(line))
            # A word that has no token of its own, such as one that the tokeniser drops, costs nothing.
            sums = np.add.reduceat(np.append(scored.log_probs, 0), np.column_stack([firsts, lasts + 1]).ravel())
            log_probs = np.where(firsts <= lasts, sums[::2], 0)
        texts = spans.take(indexes)
        columns: dict[str, Column] = {"line": line + lines_before + 1, "position": position + 1}
        columns |= {"word": texts, "token": texts, "log_prob": log_probs, "surprisal": -log_probs * math.log2(10) + 0.0}
        if not self.by_word:
            columns |= {"order": scored.orders[lasts].astype(np.int64), "unknown": scored.is_unknown()[lasts]}
        if self.with_entropy:
            columns["entropy"] = self._entropies(scored, lasts)
        columns = {name: columns[name] for name in self.names}

        joined_words = None
        if not block.listed and not block.data.isascii() and (self.by_word or words_are_tokens):
            # A model may know such a token, as in the number "10 000", and it is then one word.
            suspects = texts.take(np.flatnonzero(scored.is_unknown()[lasts])) if words_are_tokens else texts
            joined_words = _first_with_other_space(suspects)
        if not isinstance(block, (RecordBlock, GroupBlock)) or block.document_starts is None:
            return SurprisalRows(columns, [], line, joined_words)

        kept = np.flatnonzero(scored.counted_sentences()[line])
        columns = {name: column.take(kept) for name, column in columns.items()}
        record = document = block.document_starts.searchsorted(line[kept], "right") - 1
        if self.by_word:
            columns["position"] = places_in_groups(np.bincount(document)) + 1
        if isinstance(block, GroupBlock):
            word_of_row = indexes
            if not (self.by_word or words_are_tokens):  # a token is in the first word that does not end before it
                _, word_indexes, _, _, word_lasts = _words(scored, token_counts, opening, sizes)
                word_of_row = word_indexes[word_lasts.searchsorted(lasts)]
            record = block.record_of_word()[word_of_row[kept]]
        return SurprisalRows(columns, named_records(block, self.names), record, joined_words)

    def _entropies(self, scored: ScoredBlock, places: Places) -> Floats:
        """Of the token that comes after each of these places. Nothing follows `</s>`, so that has 0."""
        model, entropies = self.model, np.zeros(len(scored.ids))
        entropy, words, ids = engine_of(model).predictor.entropy, model.vocabulary.words, scored.ids.tolist()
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


def _words(
    scored: ScoredBlock, tokens: Places, opening: Places, sizes: Places
) -> tuple[Spans, Places, Places, Places, Places]:
    """All the typed words; and for each that gets a row, its index, its line, and its first and last score's index.

    Of each line's `tokens`, the first few are `opening` markers. It has `sizes` scores, with any for its `</s>`.
    """
    words, edges = split_block(scored.block)
    line = np.repeat(np.arange(len(sizes)), np.diff(edges))
    ends = np.clip(word_ends(words, edges, tokens, scored.tokenizer) - opening[line], 0, sizes[line])
    begins = np.roll(ends, 1)
    begins[edges[:-1]] = 0
    has_row = places_in_groups(np.diff(edges)) >= _opening_markers(words, edges)[line]
    has_row[edges[1:] - 1] = (ends > begins)[edges[1:] - 1]  # the added </s>, only if it was scored
    rows = np.flatnonzero(has_row)
    starts = scored.starts()[line[rows]]
    return words, rows, line[rows], starts + begins[rows] + 1, starts + ends[rows]


def _first_with_other_space(words: Spans) -> str | None:
    """The words must be in the order of their text."""
    for match in _OTHER_SPACE.finditer(words.text.data):
        index = words.stops.searchsorted(match.start(), "right")
        if index < len(words.starts) and words.starts[index] <= match.start():
            return words.text[words.starts[index] : words.stops[index]].tobytes().decode()
    return None


def _warn_of_joined_words(word: str) -> None:
    space = next(character for character in word if character in _OTHER_SPACES)
    warn(
        f"{quoted(word)} is scored as one word, because its {unicodedata.name(space).lower()} (U+{ord(space):04X}) "
        "does not separate words. Replace such spaces with plain ones to give each word its own row"
    )
