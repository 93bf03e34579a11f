"""The most probable next words, without looking at most of the vocabulary."""

from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t, int64_t

from tallygram.ngrams.search cimport Column, OrderRows, Probe, halve, log_at, set_column, word_at

from tallygram.runtime.errors import InputError

cdef enum:
    MAX_LEVELS = 64
    MAX_BEST = 256
    SHORT_RANGE = 96  # followers that are quicker to scan than to rank
MOST_BEST = MAX_BEST


def stray_word_error():
    return InputError("the model is damaged: it has a word outside its vocabulary. Copy or build it again")


cdef class Ranker:
    """`ranking_of(level, start, stop)` gives the places of those rows, most probable first."""

    cdef OrderRows levels[MAX_LEVELS]
    cdef Column log_probs[MAX_LEVELS]
    cdef object arrays, ranking_of

    def __init__(self, words, log_probs, ranking_of):
        self.arrays, self.ranking_of = (words, log_probs), ranking_of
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
        """(probability, word) for the best words in a range of ids, given `TrieScorer.followers`.

        A word's probability comes from the longest history that it follows. So go from the longest down,
        each in order of probability, and leave it as soon as nothing more can enter the list.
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
