"""The loops of learned smoothing that NumPy cannot run. table.py and picking.py have their formulas."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from tallygram.runtime.native cimport prefetch, row_t

# A history's listed followers may cover at most this much of the lower order's probability, so that its back-off weight
# stays well defined.
cdef double MOST_LISTED = 0.999
cdef double TINY = 1e-9


def add_spaced(const row_t[::1] rows, int64_t first_position, float scale, int64_t[::1] last, float[::1] spaced):
    """Count each n-gram's occurrences into `spaced`, with less weight for those that come in bursts.

    `rows[i]` is the row of the n-gram that ends at the position `first_position + i` of a text, or -1 if there is none.
    `spaced` and `last` are indexed by row.

    An n-gram's first occurrence adds 1. A later one, d positions after the previous one, adds d / (d + scale). `last`
    is updated with each n-gram's latest position. It holds 0 for an n-gram that has not occurred yet, so positions must
    count from 1.
    """
    cdef Py_ssize_t i, ahead, size = rows.shape[0]
    cdef float distance
    with nogil:
        for i in range(size if last.shape[0] else 0):
            ahead = max(rows[min(i + 16, size - 1)], 0)
            prefetch(&last[ahead])
            prefetch(&spaced[ahead])
            if rows[i] >= 0:
                distance = first_position + i - last[rows[i]]
                spaced[rows[i]] += distance / (distance + scale) if last[rows[i]] else 1
                last[rows[i]] = first_position + i


cdef class Picker:
    """Picks the unseen followers that are worth adding to some histories.

    `candidates`, `histories` and `class_rows` are the `Candidates`, `CandidateHistories` and `ClassRows` of picking.py.
    `class_mix` is the weight of the class models, called s in that file's formula.

    A word w is tried after a history h only if P(w | h'), times the probability of h itself, exceeds `least_lower`.
    Here h' is h without its first word.
    """

    cdef const float[::1] lower, weight, freed, class_probs
    cdef const float[:, ::1] class_lower, class_fraction, class_weight
    cdef const int32_t[:, ::1] slot
    cdef const int32_t[::1] class_slots
    cdef const int64_t[::1] first, stop, seen_starts, seen
    cdef const int64_t[:, ::1] class_first, class_stop
    cdef float[::1] slot_probs, mixed
    cdef uint8_t[::1] is_seen
    cdef float class_mix, threshold, least_lower

    def __init__(self, candidates, histories, class_rows, float class_mix, float threshold, float least_lower):
        self.lower, self.class_lower, self.class_fraction, self.slot = candidates
        (self.weight, self.freed, self.first, self.stop, self.seen_starts, self.seen,
         self.class_weight, self.class_first, self.class_stop) = histories
        self.class_slots, self.class_probs, slots = class_rows
        self.slot_probs = np.zeros(slots, np.float32)
        self.mixed = np.empty(len(self.lower), np.float32)
        self.is_seen = np.zeros(len(self.lower), np.uint8)
        self.class_mix, self.threshold, self.least_lower = class_mix, threshold, least_lower

    def pick(self, Py_ssize_t history, int32_t[::1] owners, int32_t[::1] picked, float[::1] gains):
        """Pick followers for each history in turn, from the index `history` on, until the outputs are full.

        Each pick adds one item to each of the three output arrays. `owners` gets the index of its history, `picked`
        gets its index among the candidates, and `gains` gets its gain. Return the index of the first history that was
        not handled, and the number of picks.
        """
        cdef Py_ssize_t size = 0, before
        with nogil:
            while history < self.weight.shape[0]:
                if self.stop[history] - self.first[history] > picked.shape[0] - size:
                    break
                if self.lower[self.first[history]] > self.least_lower / self.weight[history]:
                    self.mark_seen(history, True)
                    self.load_classes(history)
                    before = size
                    size += self.pick_for(history, &picked[size], &gains[size])
                    owners[before:size] = history
                    self.mark_seen(history, False)
                history += 1
        return history, size

    cdef void mark_seen(self, Py_ssize_t history, bint is_seen) noexcept nogil:
        """Set or clear the flag of each candidate that was seen after this history."""
        cdef Py_ssize_t i
        for i in range(self.seen_starts[history], self.seen_starts[history + 1]):
            self.is_seen[self.seen[i]] = is_seen

    cdef void load_classes(self, Py_ssize_t history) noexcept nogil:
        """Fill `slot_probs` with the probability that each class comes next after this history.

        Each class model predicts its own classes from the classes of the history's words. A class that was never seen
        after that sequence of classes gets 0.
        """
        cdef Py_ssize_t i, model
        cdef float* slot_probs = &self.slot_probs[0]
        memset(slot_probs, 0, self.slot_probs.shape[0] * sizeof(float))
        for model in range(self.slot.shape[0]):
            for i in range(self.class_first[model, history], self.class_stop[model, history]):
                slot_probs[self.class_slots[i]] = self.class_probs[i]

    cdef inline void mix(self, Py_ssize_t history, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Store (1 - s) P(w | h') + s Q(w | h) in `mixed`, for the candidates from `first` to `stop`."""
        cdef Py_ssize_t i, model
        cdef float weight, each = self.class_mix / self.slot.shape[0], rest = 1 - self.class_mix
        cdef float* mixed = &self.mixed[0]
        cdef const float* probs = &self.slot_probs[0]
        cdef const float* below = &self.lower[0]
        cdef const float* class_fraction
        cdef const int32_t* slot
        for i in range(first, stop):
            mixed[i] = rest * below[i]
        for model in range(self.slot.shape[0]):
            weight, below = self.class_weight[model, history], &self.class_lower[model, 0]
            class_fraction, slot = &self.class_fraction[model, 0], &self.slot[model, 0]
            for i in range(first, stop):
                mixed[i] += each * max(probs[slot[i]] * class_fraction[i], weight * below[i])

    cdef Py_ssize_t pick_for(self, Py_ssize_t history, int32_t* picked, float* gains) noexcept nogil:
        """Pick one history's followers, and return how many were picked.

        Their indexes among the candidates are written to `picked`, and their gains to `gains`.
        """
        cdef Py_ssize_t i, _attempt, size = 0, first = self.first[history], stop = first
        cdef double seen_mixed = 0, seen_lower = 0, listed_mixed, listed_lower
        cdef float backoff, target, passed, gap, scale = 3 * self.weight[history] * self.freed[history]
        cdef float bar = self.threshold / scale, least = self.least_lower / self.weight[history]
        cdef const float* lower = &self.lower[0]
        cdef const float* mixed = &self.mixed[0]
        while stop < self.stop[history] and lower[stop] > least:
            stop += 1
        self.mix(history, first, stop)
        for i in range(self.seen_starts[history], self.seen_starts[history + 1]):
            if self.seen[i] >= stop:
                self.mix(history, self.seen[i], self.seen[i] + 1)
            seen_mixed += mixed[self.seen[i]]
            seen_lower += lower[self.seen[i]]
        listed_mixed, listed_lower = seen_mixed, seen_lower
        for _attempt in range(2):  # The second attempt uses the back-off weight that the first one's picks leave.
            # The freed mass is a factor of the target and of the back-off weight, so it is in `scale` instead.
            backoff = max(1 - listed_mixed, TINY) / max(1 - listed_lower, TINY)
            size, listed_mixed, listed_lower = 0, seen_mixed, seen_lower
            for i in range(first, stop):
                target, passed = mixed[i], backoff * lower[i]
                gap = (target - passed) * (target - passed)
                if gap > bar * (2 * target + 4 * passed) and not self.is_seen[i]:
                    if listed_lower + lower[i] < MOST_LISTED:
                        picked[size], gains[size] = i, scale * gap / (2 * target + 4 * passed)
                        size += 1
                        listed_mixed += target
                        listed_lower += lower[i]
        return size
