"""The next word's best candidates, a random draw and its entropy, without looking at most of the vocabulary.

Each takes `TrieScorer.followers`: for each history that counts, shortest first, the level and rows of its followers and
the log of the back-off weights above it. A word's probability comes from the longest history that it follows.
"""

from libc.math cimport INFINITY, M_LN10, M_LOG2E, exp, pow
from libc.stdint cimport int32_t, int64_t

from tallygram.ngrams.search cimport Array, cell, log_at

import numpy as np

from tallygram.runtime.errors import InputError

cdef enum:
    MAX_LEVELS = 64
    MAX_BEST = 256
    SHORT_RANGE = 96  # followers that are quicker to go through than to look up in a cache
    MOST_TRIES = 200  # an interpolated model needs at most `order` on average
MOST_BEST = MAX_BEST
FEW_FOLLOWERS = SHORT_RANGE

ctypedef struct Span:  # the followers of one history, numbered from 0
    Array words
    Array log_probs
    int64_t size
    double log_weight


cdef inline int set_span(Span* span, const int32_t[:] words, const float[:] log_probs) except -1:
    span.size = words.shape[0]
    span.words = Array(<const char*>&words[0], words.strides[0], span.size, False)
    span.log_probs = Array(<const char*>&log_probs[0], log_probs.strides[0], span.size, False)
    return 0


cdef inline int32_t word_at(const Span* span, int64_t place) noexcept:
    return (<const int32_t*>cell(&span.words, place))[0]


cdef inline int64_t first_from(const Span* span, int64_t start, int64_t stop, int32_t word) noexcept:
    """The first place in the range whose word is at least `word`, or `stop`."""
    cdef int64_t size = stop - start, half
    if size == 0:
        return stop
    while size > 1:
        half = size >> 1
        start += half & -<int64_t>(word_at(span, start + half) < word)
        size -= half
    return start + (word_at(span, start) < word)


cdef inline int64_t place_of(const Span* span, int64_t first, int32_t word) noexcept:
    """The word's place from `first` on, or -1. It is looked for nearby first, as ascending words will be."""
    cdef int64_t stop = min(first + 8, span.size)
    while stop < span.size and word_at(span, stop - 1) < word:
        first, stop = stop, min(stop + 4 * (stop - first), span.size)
    first = first_from(span, first, stop, word)
    return first if first < stop and word_at(span, first) == word else -1


cdef inline float log_below(const Span* span, int64_t place, const Span* below, int64_t* last_found) noexcept:
    """What a shorter history gives the word at a place. Places must come in ascending order."""
    cdef int64_t found = place_of(below, last_found[0], word_at(span, place))
    if found < 0:
        return -INFINITY
    last_found[0] = found
    return log_at(&below.log_probs, found)


def stray_word_error():
    return InputError("the model is damaged: it has a word outside its vocabulary. Copy or build it again")


cdef class FollowerRows:
    """`words` and `log_probs` have a column for each level, which is read in place if it is an array.

    For any other level, `rows_of(level, start, stop)` gives both as arrays. `ranking_of`, with the same arguments,
    gives the places of those rows, most probable first.
    """

    cdef Span levels[MAX_LEVELS]  # with a size of 0 where `rows_of` must be asked
    cdef object arrays, rows_of, ranking_of
    cdef dict entropy_sums

    def __init__(self, words, log_probs, rows_of, ranking_of):
        self.arrays, self.rows_of, self.ranking_of, self.entropy_sums = (words, log_probs), rows_of, ranking_of, {}
        cdef int k
        for k in range(min(len(words), MAX_LEVELS)):
            if isinstance(words[k], np.ndarray) and len(words[k]):
                set_span(self.levels + k, words[k], log_probs[k])

    cdef object open_span(self, Span* span, tuple listed):
        """Returns what the caller must keep alive while it reads the span."""
        cdef int level = listed[0]
        cdef int64_t start = listed[1], stop = listed[2]
        span[0], arrays = self.levels[level], None
        if span.size:
            span.words.data += start * span.words.stride
            span.log_probs.data += start * span.log_probs.stride
            span.size = span.words.size = span.log_probs.size = stop - start
        else:
            arrays = self.rows_of(level, start, stop)
            set_span(span, arrays[0], arrays[1])
        span.log_weight = listed[3]
        return arrays

    def best(self, list followers, int32_t first_word, int32_t end_word, int wanted):
        """(probability, word) for the best words in a range of ids.

        Go from the longest history down, each in order of probability, and leave it once nothing more can enter.
        """
        cdef double scores[MAX_BEST]
        cdef int32_t words[MAX_BEST]
        cdef const int32_t[::1] ranking
        cdef Span span, longer
        cdef int found = 0, at
        cdef int64_t first, end, place, i, longer_first = 0, longer_end = 0
        cdef double score, bar = -INFINITY
        cdef int32_t word
        cdef bint is_ranked
        wanted, held = max(1, min(wanted, MAX_BEST)), []
        for listed in reversed(followers):
            held.append(self.open_span(&span, listed))
            first, end = 0, span.size
            if first_word > 0:
                first = first_from(&span, 0, end, first_word)
            if end_word < self.levels[0].size:
                end = first_from(&span, first, end, end_word)
            is_ranked = end - first > SHORT_RANGE
            if is_ranked:
                ranking = self.ranking_of(listed[0], listed[1], listed[2])
            for i in range(span.size if is_ranked else end - first):
                place = ranking[i] if is_ranked else first + i
                if not first <= place < end:
                    continue
                score = log_at(&span.log_probs, place) + span.log_weight
                if not score > bar:
                    if is_ranked:
                        break
                    continue
                word = word_at(&span, place)
                place = first_from(&longer, longer_first, longer_end, word)
                if place < longer_end and word_at(&longer, place) == word:
                    continue
                if not 0 <= word < self.levels[0].size:
                    raise stray_word_error()
                found = min(found + 1, wanted)
                at = found - 1
                while at and scores[at - 1] < score:
                    scores[at], words[at] = scores[at - 1], words[at - 1]
                    at -= 1
                scores[at], words[at] = score, word
                if found == wanted:
                    bar = scores[found - 1]
            longer, longer_first, longer_end = span, first, end
        return [(pow(10, min(scores[at], 300)), words[at]) for at in range(found)]

    def logs_below(self, tuple listed, tuple listed_below):
        """For each follower of a history, its log probability after the next shorter one, without the weights."""
        cdef Span span, below
        cdef int64_t place, last_found = 0
        _held = self.open_span(&span, listed), self.open_span(&below, listed_below)
        out = np.empty(span.size, np.float32)
        cdef float[::1] logs = out
        for place in range(span.size):
            logs[place] = log_below(&span, place, &below, &last_found)
        return out

    def mass_and_entropy(self, list followers):
        """The sum of all probabilities, and the entropy in bits.

        Each history adds the terms of its followers, and takes away those that they had below.
        """
        cdef tuple listed, below = None
        cdef double total = 0, total_mass = 0, mass, logs, mass_below, logs_below, weight, weight_below = 0
        for listed in followers:
            if <int64_t>listed[2] - <int64_t>listed[1] <= SHORT_RANGE:
                sums = self.sums(listed, below)
            elif (sums := self.entropy_sums.get(key := listed[:2])) is None:
                sums = self.entropy_sums[key] = self.sums(listed, below)
            mass, logs, mass_below, logs_below = sums
            weight = exp(<double>listed[3] * M_LN10)
            total += weighted_terms(weight, listed[3], mass, logs)
            if below is not None:
                total -= weighted_terms(weight_below, below[3], mass_below, logs_below)
            total_mass += weight * mass - weight_below * mass_below
            below, weight_below = listed, weight
        return total_mass, -total * M_LN10 * M_LOG2E + 0.0

    cdef tuple sums(self, tuple listed, tuple listed_below):
        """The sums of p and of p log p over a history's followers, and the same for what any shorter one gives."""
        cdef Span span, below
        cdef double sums[4]
        cdef int64_t place, last_found = 0
        _held = self.open_span(&span, listed), listed_below and self.open_span(&below, listed_below)
        sums[:] = [0, 0, 0, 0]
        for place in range(span.size):
            add_terms(sums, log_at(&span.log_probs, place))
            if listed_below is not None:
                add_terms(sums + 2, log_below(&span, place, &below, &last_found))
        return sums[0], sums[1], sums[2], sums[3]

    def draw(self, list followers, double power, int32_t left_out, random, dict kept):
        """A word in proportion to its probability to this power, its history's place, and its own logarithm.

        Pick a history by the mass of all its followers, then one of those, and start again if a longer history has
        that word too. None if that keeps failing. `kept` remembers, for this power, the sums of many followers.
        """
        cdef Span spans[MAX_LEVELS]
        cdef double masses[MAX_LEVELS]
        cdef double few[MAX_LEVELS][SHORT_RANGE + 1]
        cdef double* sums[MAX_LEVELS]
        cdef Py_ssize_t k, place, size, count = min(len(followers), MAX_LEVELS)
        cdef double top = -INFINITY, total = 0
        cdef tuple listed
        cdef int32_t word
        held = []
        for k in range(count):
            listed = followers[k]
            held.append(self.open_span(spans + k, listed))
            size, sums[k] = spans[k].size, few[k]
            if size <= SHORT_RANGE:
                add_up(spans + k, power, left_out, sums[k])
            else:
                if (memory := kept.get(key := listed[:3])) is None:
                    memory = bytearray((size + 1) * sizeof(double))
                    add_up(spans + k, power, left_out, <double*><char*>memory)
                    memory = kept.setdefault(key, memory)
                sums[k] = <double*><char*>memory
            top = max(top, sums[k][size] + spans[k].log_weight)
        if not -INFINITY < top < INFINITY:
            return None
        for k in range(count):  # as shares of the most probable word's, so that a low temperature cannot underflow
            size = spans[k].size
            total += sums[k][size - 1] * exp((sums[k][size] + spans[k].log_weight - top) * power * M_LN10)
            masses[k] = total
        for _ in range(<int>MOST_TRIES):
            k = place_above(masses, count, total * <double>random())
            size = spans[k].size
            place = place_above(sums[k], size, sums[k][size - 1] * <double>random())
            word = word_at(spans + k, place)
            if not 0 <= word < self.levels[0].size:
                raise stray_word_error()
            if word != left_out and (k + 1 == count or place_of(spans + k + 1, 0, word) < 0):
                return word, k, log_at(&spans[k].log_probs, place)
        return None


cdef void add_up(const Span* span, double power, int32_t left_out, double* sums) noexcept:
    """The cumulative probabilities, as shares of the highest and to the power; and after them, the highest's log."""
    cdef double highest = -INFINITY, total = 0
    cdef int64_t i
    for i in range(span.size):
        sums[i] = -INFINITY if word_at(span, i) == left_out else log_at(&span.log_probs, i)
        highest = max(highest, sums[i])
    for i in range(span.size):
        total += exp((sums[i] - highest) * power * M_LN10) if sums[i] > -INFINITY else 0
        sums[i] = total
    sums[span.size] = highest


cdef inline Py_ssize_t place_above(const double* cumulative, Py_ssize_t size, double point) noexcept:
    """The first place whose sum exceeds the point, or else the last."""
    cdef Py_ssize_t place = 0, half
    while size > 1:
        half = size >> 1
        place, size = place + half * (cumulative[place + half - 1] <= point), size - half
    return place


cdef inline void add_terms(double* sums, double log) noexcept:
    cdef double prob = exp(log * M_LN10)
    if prob > 0:
        sums[0], sums[1] = sums[0] + prob, sums[1] + prob * log


cdef inline double weighted_terms(double weight, double log_weight, double mass, double logs) noexcept:
    """The sum of (w p) log (w p), from those of p and of p log p."""
    return weight * (logs + log_weight * mass) if log_weight > -INFINITY else 0
