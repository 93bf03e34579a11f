"""The inner loops of the exchange algorithm. clustering.py has the objective."""

import numpy as np

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t

cdef enum:
    TABLE_SIZE = 1 << 16  # x ln x is looked up below this, which covers nearly all pairs of classes
    SIDES = 2  # side 0 is the words before a word, and side 1 the words after it
    KEPT_STEPS = 3  # most words meet a class no more often than this, so those gains are kept ready

cdef double LEAST_GAIN = 1e-4  # a smaller one may be rounding, and would move a word to and fro


cdef class Exchange:
    """The counts of class bigrams, kept up to date as words move. `classes` is changed in place.

    `starts[side, word]` is where a word's neighbours on one side start in `neighbours` and `counts`.
    """

    cdef const int64_t[:, ::1] starts
    cdef const int32_t[::1] neighbours
    cdef const int64_t[::1] counts, frequency
    cdef int32_t[::1] classes
    cdef int64_t[:, :, ::1] pairs  # [side, the neighbour's class, the word's class]: N and its transpose
    cdef float[:, :, :, ::1] steps  # [n - 1, side, a, b]: what the objective gains if that pair is seen n more times
    cdef int64_t[::1] totals, members
    cdef int64_t[:, ::1] met  # [side, class]: how often the word in hand has that class on that side
    cdef int32_t[:, ::1] met_classes
    cdef int met_size[SIDES]
    cdef int64_t doubled  # how often the word in hand follows itself
    cdef double[::1] table, gains

    def __init__(self, starts, neighbours, counts, frequency, classes, pairs, int open_classes):
        """Words move only between the first `open_classes`."""
        cdef int a, b, size = len(pairs)
        self.starts, self.neighbours, self.counts = starts, neighbours, counts
        self.frequency, self.classes = frequency, classes
        self.pairs = np.ascontiguousarray([pairs, pairs.T])
        self.steps = np.zeros((KEPT_STEPS, SIDES, size, size), np.float32)
        self.totals = np.bincount(classes, frequency, size).astype(np.int64)
        self.members = np.bincount(classes[frequency > 0], minlength=size).astype(np.int64)
        self.met, self.met_classes = np.zeros((SIDES, size), np.int64), np.zeros((SIDES, size), np.int32)
        self.table = np.arange(TABLE_SIZE) * np.log(np.maximum(np.arange(TABLE_SIZE), 1))
        self.gains = np.zeros(open_classes)
        for a in range(size):
            for b in range(size):
                self.add_pair(a, b, 0)

    def visit(self, const int32_t[::1] words):
        """Move each word to its best class. Returns how many moved."""
        cdef Py_ssize_t i, moved = 0
        cdef int word, old, side, k
        with nogil:
            for i in range(words.shape[0]):
                word, old = words[i], self.classes[words[i]]
                if self.members[old] == 1:
                    continue
                self.meet_neighbours(word)
                self.add_word(word, old, -1)
                self.classes[word] = self.best_class(word, old)
                self.add_word(word, self.classes[word], 1)
                moved += self.classes[word] != old
                for side in range(SIDES):
                    for k in range(self.met_size[side]):
                        self.met[side, self.met_classes[side, k]] = 0
        return moved

    cdef void meet_neighbours(self, int word) noexcept nogil:
        cdef int side, other
        cdef int64_t i
        self.doubled = 0
        for side in range(SIDES):
            self.met_size[side] = 0
            for i in range(self.starts[side, word], self.starts[side, word + 1]):
                if self.neighbours[i] == word:
                    self.doubled = self.counts[i]
                    continue
                other = self.classes[self.neighbours[i]]
                if self.met[side, other] == 0:
                    self.met_classes[side, self.met_size[side]] = other
                    self.met_size[side] += 1
                self.met[side, other] += self.counts[i]

    cdef void add_word(self, int word, int to, int sign) noexcept nogil:
        cdef int k
        for k in range(self.met_size[0]):
            self.add_pair(self.met_classes[0, k], to, sign * self.met[0, self.met_classes[0, k]])
        for k in range(self.met_size[1]):
            self.add_pair(to, self.met_classes[1, k], sign * self.met[1, self.met_classes[1, k]])
        self.add_pair(to, to, sign * self.doubled)
        self.totals[to] += sign * self.frequency[word]
        self.members[to] += sign

    cdef inline void add_pair(self, int first, int second, int64_t count) noexcept nogil:
        cdef int n
        cdef float step
        count += self.pairs[0, first, second]
        self.pairs[0, first, second] = self.pairs[1, second, first] = count
        for n in range(KEPT_STEPS):
            step = <float>rise(&self.table[0], count, n + 1)
            self.steps[n, 0, first, second] = self.steps[n, 1, second, first] = step

    cdef int best_class(self, int word, int old) noexcept nogil:
        cdef int side, k, c, other, best = old, size = self.gains.shape[0]
        cdef int64_t n, before, after
        cdef double* gains = &self.gains[0]
        cdef const double* table = &self.table[0]
        cdef const float* steps
        cdef const int64_t* pairs
        for c in range(size):
            gains[c] = -2 * rise(table, self.totals[c], self.frequency[word])
            before, after, n = self.met[0, c], self.met[1, c], self.pairs[0, c, c]
            if self.doubled or (before and after):  # these all fall on the diagonal, which the sides count apart
                gains[c] += rise(table, n + before, after + self.doubled) - rise(table, n, after)
        for side in range(SIDES):
            for k in range(self.met_size[side]):
                other = self.met_classes[side, k]
                n = self.met[side, other]
                if n <= KEPT_STEPS:
                    steps = &self.steps[n - 1, side, other, 0]
                    for c in range(size):
                        gains[c] += steps[c]
                else:
                    pairs = &self.pairs[side, other, 0]
                    for c in range(size):
                        gains[c] += rise(table, pairs[c], n)
        gains[old] += LEAST_GAIN
        for c in range(size):
            if gains[c] > gains[best]:
                best = c
        return best


cdef inline double rise(const double* table, int64_t x, int64_t n) noexcept nogil:
    """(x + n) ln(x + n) - x ln x"""
    if x + n < TABLE_SIZE:
        return table[x + n] - table[x]
    return (x + n) * log(<double>(x + n)) - (table[x] if x < TABLE_SIZE else x * log(<double>x))
