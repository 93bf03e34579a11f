"""Why a word has its probability: the path through a model, or a method's arithmetic on counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.storage.scattered import gather_column
from tallygram.ngrams.storage.segments import Segments
from tallygram.ngrams.storage.store import Store
from tallygram.runtime.arrays import Column, Floats, probability
from tallygram.runtime.display import DisplayTable, Report
from tallygram.smoothing.level import Histories, Level
from tallygram.smoothing.method import describe_method
from tallygram.smoothing.methods.registry import method_label
from tallygram.smoothing.smoother import Smoother


@dataclass(frozen=True)
class PathStep:
    history: tuple[str, ...]
    outcome: str  # "found", "backs off", "history unseen", "uniform" or "share of <unk>"
    factor: float  # the n-gram's probability, or the weight paid for going on


@dataclass(frozen=True)
class BackoffPath(Report):
    """From the longest history down. The probability is the product of the factors."""

    word: str
    history: tuple[str, ...]
    steps: list[PathStep]
    prob: float

    def tables(self) -> list[DisplayTable]:
        so_far = np.cumprod([step.factor for step in self.steps]).tolist()
        rows = [
            [len(step.history) + 1, " ".join([*step.history, self.word]), step.outcome, step.factor, product]
            for step, product in zip(self.steps, so_far, strict=True)
        ]
        title = f"{_question(self.word, self.history)} = {self.prob:.6g}"
        return [DisplayTable(title, ["order", "n-gram", "", "factor", "product"], rows)]


@dataclass(frozen=True)
class ArithmeticStep:
    """One order. prob = kept + passed, where passed is weight * lower, or 0 if a back-off form found the n-gram."""

    history: tuple[str, ...]
    raw_count: int
    count: float  # what the method smooths: the raw count, or a continuation count
    total: float  # of the history
    discount: float  # count - kept * total
    kept: float
    weight: float
    lower: float
    passed: float
    prob: float
    continuation: bool  # whether count and total are continuation counts


@dataclass(frozen=True)
class Arithmetic:
    method: dict[str, object]  # its name and parameters
    steps: list[ArithmeticStep]  # from the unigram up
    prob: float
    reconstituted_count: float  # the count whose relative frequency would be this probability
    count_ratio: float | None  # that over the raw count


@dataclass(frozen=True)
class Explanation(Report):
    word: str
    history: tuple[str, ...]
    methods: list[Arithmetic]
    shared_among: int = 1  # for a word outside the vocabulary, how many words share the probability of <unk>

    def tables(self) -> list[DisplayTable]:
        seen = self.methods[0].steps[-1].raw_count
        summary = DisplayTable(
            f"{_question(self.word, self.history)}, with a raw count of {seen:,}",
            ["method", "probability", "reconstituted\ncount", "over the\nraw count"],
            [
                [method_label(each.method), each.prob, each.reconstituted_count, each.count_ratio]
                for each in self.methods
            ],
            "kept = (count - discount) / total, and result = kept + weight x lower. A back-off form takes the first "
            "term if the n-gram was seen, and else the second.",
        )
        if self.shared_among > 1:
            note = f" The word is unknown, so its probability is the result for <unk> divided by {self.shared_among:,}."
            summary = replace(summary, note=summary.note + note)
        return [*map(_steps_table, self.methods), summary]


def _question(word: str, history: Sequence[str]) -> str:
    return f"P({word} | {' '.join(history)})" if history else f"P({word})"


def _steps_table(arithmetic: Arithmetic) -> DisplayTable:
    rows, legend = [], ""
    for step in arithmetic.steps:
        history = " ".join(step.history) or "(none)"
        if step.continuation:
            history, legend = f"{history} *", " (* counts the words seen before it)"
        rows.append([history, step.count, step.total, step.discount, step.kept, step.weight, step.lower, step.prob])
    header = ["history", "count", "total", "discount", "kept", "weight", "lower", "result"]
    return DisplayTable(method_label(arithmetic.method) + legend, header, rows)


def backoff_path(model: Layout, ids: Sequence[int], shared_among: float) -> BackoffPath:
    """`ids` are the history that fits the model, and then the word, which gets one of so many shares."""
    trie, rule, words = model.trie, model.settings.unseen, [model.vocabulary[each] for each in ids]
    steps = []

    def value(columns: Sequence[Column], ngram: Sequence[int]) -> float | None:
        row = trie.find_one(ngram)
        return probability(float(columns[len(ngram) - 1][row : row + 1][0])) if row >= 0 else None

    for start in range(len(ids)):
        history = tuple(words[start:-1])
        if (prob := value(model.log_probs, ids[start:])) is not None:
            steps.append(PathStep(history, "found", prob))
            break
        weight = value(model.log_backoffs, ids[start:-1])
        if weight is None:
            steps.append(PathStep(history, "history unseen", rule.factor))
        else:
            steps.append(PathStep(history, "backs off", weight))
        if rule.is_uniform:
            steps.append(PathStep((), "uniform", bool(value(model.log_probs, ids[-1:])) / model.predicted_words))
            break
    if shared_among > 1:
        steps.append(PathStep((), "share of <unk>", 1 / shared_among))
    return BackoffPath(words[-1], tuple(words[:-1]), steps, float(np.prod([step.factor for step in steps])))


def arithmetic(
    counts: CountTrie, levels: list[Level], smoother: Smoother, ids: Sequence[int], shared_among: int
) -> Arithmetic:
    """Runs the smoother on just the histories that the word meets."""
    trie, word = counts.trie, ids[-1]
    rule, steps = smoother.method.unseen_rule, []
    lower_order: Floats = smoother.uniform
    prob = float(smoother.uniform[word])
    for level in levels[: len(ids)]:
        ngram = ids[-level.order :]
        history = trie.find_one(ngram[:-1]) if level.order > 1 else 0
        lower, row = float(smoother.uniform[word]) if rule.is_uniform else prob, trie.find_one(ngram)
        raw, count, total, kept, weight = 0, 0.0, 0.0, 0.0, rule.factor
        if history >= 0:
            segments = Segments.after(level.starts, slice(history, history + 1))
            histories = Histories(level, segments, smoother.vocabulary_size)
            probs, weights = smoother.smooth(level, segments, gather_column(lower_order, level.suffix, Store()))
            total, weight, lower_order = float(histories.total[0]), float(weights[0]), np.zeros(len(level.count))
            lower_order[segments.rows] = probs
        prob = weight * lower
        if row >= 0:
            raw, count = int(counts.columns[level.order - 1][row]), float(level.count[row])
            prob = float(lower_order[row])
            with np.errstate(divide="ignore", invalid="ignore"):
                kept = float(smoother.shares(histories).own[row - segments.rows.start])
            if kept and smoother.method.backoff and level.order > 1:  # more, if every word follows
                kept = prob
        words = tuple(counts.vocabulary[each] for each in ngram[:-1])
        discount = round(count - kept * total, 9) + 0.0  # adding 0 turns -0 into 0
        has_words_before = level.order < counts.order and ngram[0] != counts.vocabulary.start_id
        continuation = smoother.method.counts != "raw" and has_words_before
        steps.append(
            ArithmeticStep(words, raw, count, total, discount, kept, weight, lower, prob - kept, prob, continuation)
        )
    prob /= shared_among
    reconstituted, raw = prob * _history_count(counts, ids[:-1]), steps[-1].raw_count
    return Arithmetic(
        describe_method(smoother.method), steps, prob, reconstituted, reconstituted / raw if raw else None
    )


def _history_count(counts: CountTrie, history: Sequence[int]) -> int:
    """Its own raw count, or the sum of its followers' where a table of counts has more there."""
    if not history:
        return counts.tokens
    if (row := counts.trie.find_one(history)) < 0:
        return 0
    length = len(history)
    first, stop = counts.trie.starts(length + 1)[row : row + 2].tolist()
    return max(int(counts.columns[length][first:stop].sum()), int(counts.columns[length - 1][row]))
