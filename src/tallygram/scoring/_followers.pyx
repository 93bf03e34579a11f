"""The next word's best candidates, a random draw and its entropy, without looking at most of the vocabulary.

Each takes `TrieScorer.followers`: for each history that counts, shortest first, the level and rows of its followers and
the log of the back-off weights above it. A word's probability comes from the longest history that it follows.
"""

from libc.math cimport INFINITY, M_LN10, M_LOG2E, exp, pow
from libc.stdint cimport int32_t, int64_t

from tallygram.ngrams.search cimport Column, OrderRows, Probe, halve, log_at, set_column, word_at

import numpy as np

from tallygram.runtime.errors import InputError

cdef enum:
    MAX_LEVELS = 64
    MAX_BEST = 256
    SHORT_RANGE = 96  # followers that are quicker to go through than to look up in a cache
    MOST_TRIES = 200  # an interpolated model needs at most `order` on average
MOST_BEST = MAX_BEST
FEW_FOLLOWERS = SHORT_RANGE

ctypedef struct Span:
    int level
    int64_t start
    int64_t stop
    double log_weight


cdef inline Span span_of(tuple listed):
    return Span(listed[0], listed[1], listed[2], listed[3])


def stray_word_error():
    return InputError("the model is damaged: it has a word outside its vocabulary. Copy or build it again")


cdef class FollowerRows:
    """`ranking_of(level, start, stop)` gives the places of those rows, most probable first."""

    cdef OrderRows levels[MAX_LEVELS]
    cdef Column log_probs[MAX_LEVELS]
    cdef object arrays, ranking_of
    cdef dict entropy_sums

    def __init__(self, words, log_probs, ranking_of):
        self.arrays, self.ranking_of, self.entropy_sums = (words, log_probs), ranking_of, {}
        for k in range(min(len(words), MAX_LEVELS)):
            set_column(&self.levels[k].words, words[k], "i4")
            set_column(&self.log_probs[k], log_probs[k], "f4")

    cdef inline int64_t first_from(self, int level, int64_t start, int64_t stop, int32_t word) noexcept:
        """The first row in the range whose word is at least `word`, or `stop`."""
        cdef Probe probe = Probe(&self.levels[level], start, stop - start, word - 1, 0)
        if start == stop:
            return stop
        while probe.span > 1:
            halve(&probe)
        return probe.row + (word_at(probe.level, probe.row) < word)

    def best(self, list followers, int32_t first_word, int32_t end_word, int wanted):
        """(probability, word) for the best words in a range of ids.

        Go from the longest history down, each in order of probability, and leave it once nothing more can enter.
        """
        cdef double scores[MAX_BEST]
        cdef int32_t words[MAX_BEST]
        cdef const int32_t[::1] ranking
        cdef int found = 0, level, longer_level = 0, at
        cdef int64_t start, stop, first, end, row, i, longer_first = 0, longer_end = 0
        cdef double log_weight, score, bar = -INFINITY
        cdef int32_t word
        cdef bint is_ranked
        wanted = max(1, min(wanted, MAX_BEST))
        for level, start, stop, log_weight in reversed(followers):
            first, end = start, stop
            if first_word > 0:
                first = self.first_from(level, start, stop, first_word)
            if end_word < self.levels[0].words.rows.size:
                end = self.first_from(level, first, stop, end_word)
            is_ranked = end - first > SHORT_RANGE
            if is_ranked:
                ranking = self.ranking_of(level, start, stop)
            for i in range(stop - start if is_ranked else end - first):
                row = start + ranking[i] if is_ranked else first + i
                if not first <= row < end:
                    continue
                score = log_at(&self.log_probs[level], row) + log_weight
                if not score > bar:
                    if is_ranked:
                        break
                    continue
                word = word_at(&self.levels[level], row)
                row = self.first_from(longer_level, longer_first, longer_end, word)
                if row < longer_end and word_at(&self.levels[longer_level], row) == word:
                    continue
                if not 0 <= word < self.levels[0].words.rows.size:
                    raise stray_word_error()
                found = min(found + 1, wanted)
                at = found - 1
                while at and scores[at - 1] < score:
                    scores[at], words[at] = scores[at - 1], words[at - 1]
                    at -= 1
                scores[at], words[at] = score, word
                if found == wanted:
                    bar = scores[found - 1]
            longer_level, longer_first, longer_end = level, first, end
        return [(pow(10, min(scores[at], 300)), words[at]) for at in range(found)]

    cdef inline int64_t row_of(self, const Span* span, int64_t first, int32_t word) noexcept:
        """The word's row from `first` on, or -1. It is looked for nearby first, as ascending words will be."""
        cdef int64_t stop = min(first + 8, span.stop)
        while stop < span.stop and word_at(&self.levels[span.level], stop - 1) < word:
            first, stop = stop, min(stop + 4 * (stop - first), span.stop)
        first = self.first_from(span.level, first, stop, word)
        return first if first < stop and word_at(&self.levels[span.level], first) == word else -1

    cdef inline float log_below(self, const Span* span, int64_t row, const Span* below, int64_t* last_found) noexcept:
        """What a shorter history gives the word of a row. Rows must come in ascending order."""
        cdef int64_t found = self.row_of(below, last_found[0], word_at(&self.levels[span.level], row))
        if found < 0:
            return -INFINITY
        last_found[0] = found
        return log_at(&self.log_probs[below.level], found)

    def logs_below(self, tuple listed, tuple listed_below):
        """For each follower of a history, its log probability after the next shorter one, without the weights."""
        cdef Span span = span_of(listed), below = span_of(listed_below)
        cdef int64_t row, last_found = below.start
        out = np.empty(span.stop - span.start, np.float32)
        cdef float[::1] logs = out
        for row in range(span.start, span.stop):
            logs[row - span.start] = self.log_below(&span, row, &below, &last_found)
        return out

    def entropy(self, list followers):
        """In bits. Each history adds the terms of its followers, and takes away those that they had below."""
        cdef Span span, below
        cdef double total = 0, mass, logs, mass_below, logs_below
        cdef Py_ssize_t k
        for k in range(len(followers)):
            span, below = span_of(followers[k]), span_of(followers[max(0, k - 1)])
            if span.stop - span.start <= SHORT_RANGE:
                sums = self.sums(&span, &below, k > 0)
            elif (sums := self.entropy_sums.get(key := (span.level, span.start))) is None:
                sums = self.entropy_sums[key] = self.sums(&span, &below, k > 0)
            mass, logs, mass_below, logs_below = sums
            total += weighted_terms(span.log_weight, mass, logs)
            total -= weighted_terms(below.log_weight, mass_below, logs_below)
        return -total * M_LN10 * M_LOG2E + 0.0

    cdef tuple sums(self, const Span* span, const Span* below, bint has_below):
        """The sums of p and of p log p over a history's followers, and the same for what they get below."""
        cdef double sums[4]
        cdef int64_t row, last_found = below.start
        sums[:] = [0, 0, 0, 0]
        for row in range(span.start, span.stop):
            add_terms(sums, log_at(&self.log_probs[span.level], row))
            if has_below:
                add_terms(sums + 2, self.log_below(span, row, below, &last_found))
        return sums[0], sums[1], sums[2], sums[3]

    def draw(self, list followers, double power, int32_t left_out, random, table_of):
        """A word in proportion to its probability to this power, its history's place, and its own logarithm.

        Pick a history by the mass of all its followers, then one of those, and start again if a longer history has
        that word too. None if that keeps failing. `table_of(level, start, stop)` gives a `Tempered` for many rows.
        """
        cdef Span spans[MAX_LEVELS]
        cdef double masses[MAX_LEVELS]
        cdef double highest[MAX_LEVELS]
        cdef double cumulative[MAX_LEVELS][SHORT_RANGE]
        cdef Py_ssize_t k, place, size, count = min(len(followers), MAX_LEVELS)
        cdef double top = -INFINITY, total = 0, point
        cdef int64_t row
        cdef int32_t word
        tables = [None] * count
        for k in range(count):
            spans[k] = span_of(followers[k])
            if spans[k].stop - spans[k].start > SHORT_RANGE:
                table = tables[k] = table_of(spans[k].level, spans[k].start, spans[k].stop)
                highest[k], masses[k] = table.highest, table.total
            else:
                highest[k], masses[k] = self.add_up(spans + k, power, cumulative[k])
            top = max(top, highest[k] + spans[k].log_weight)
        if not -INFINITY < top < INFINITY:
            return None
        for k in range(count):  # as shares of the most probable word's, so that a low temperature cannot underflow
            total += masses[k] * exp((highest[k] + spans[k].log_weight - top) * power * M_LN10)
            masses[k] = total
        for _ in range(<int>MOST_TRIES):
            k = place_above(masses, count, total * <double>random())
            point, size = random(), spans[k].stop - spans[k].start
            if tables[k] is None:
                place = place_above(cumulative[k], size, point * cumulative[k][size - 1])
            else:
                place = tables[k].place_at(point)
            row = spans[k].start + place
            word = word_at(&self.levels[spans[k].level], row)
            if not 0 <= word < self.levels[0].words.rows.size:
                raise stray_word_error()
            if word != left_out and (k + 1 == count or self.row_of(spans + k + 1, spans[k + 1].start, word) < 0):
                return word, k, log_at(&self.log_probs[spans[k].level], row)
        return None

    cdef (double, double) add_up(self, const Span* span, double power, double* cumulative) noexcept:
        """The highest log probability, and the sum of all probabilities, as shares of that one, to the power."""
        cdef double highest = -INFINITY, total = 0
        cdef int64_t i
        for i in range(span.stop - span.start):
            cumulative[i] = log_at(&self.log_probs[span.level], span.start + i)
            highest = max(highest, cumulative[i])
        for i in range(span.stop - span.start):
            total += exp((cumulative[i] - highest) * power * M_LN10) if cumulative[i] > -INFINITY else 0
            cumulative[i] = total
        return highest, total


cdef inline Py_ssize_t place_above(const double* cumulative, Py_ssize_t size, double point) noexcept:
    cdef Py_ssize_t place = 0
    while place + 1 < size and cumulative[place] <= point:
        place += 1
    return place


cdef inline void add_terms(double* sums, double log) noexcept:
    cdef double prob = exp(log * M_LN10)
    if prob > 0:
        sums[0], sums[1] = sums[0] + prob, sums[1] + prob * log


cdef inline double weighted_terms(double log_weight, double mass, double logs) noexcept:
    """The sum of (w p) log (w p), from those of p and of p log p."""
    return exp(log_weight * M_LN10) * (logs + log_weight * mass) if log_weight > -INFINITY else 0
