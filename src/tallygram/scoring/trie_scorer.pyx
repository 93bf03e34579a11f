"""The scorer for a trie in any layout.

A context is the rows of the n-grams that end at one word, shortest first. Its depth is their number. Every n-gram's
suffix is a row too, so where one order finds nothing no higher order can. A search has a key, which each order hands to
the next: the word in the plain layout, and the place of the last row found in the compact one.

A state is a context, after one cell for its depth and for the length of the history. That length goes up to order - 1,
and stays 0 in a plain back-off model, whose scores do not depend on it.
"""

cimport cython
from libc.math cimport INFINITY, log10
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from tallygram.ngrams.groups cimport (
    GroupedOrder, Groups, aim_in_groups, find_places, log_prob_at, log_weight_at, prefetch_group
)
from tallygram.ngrams.search cimport (
    MAX_PROBES, NO_ROW, Array, OrderRows, Probe, aim, found_row, log_at, prefetch_cell, run_probes, set_array,
    set_order_rows
)
from tallygram.scoring.scorer cimport MAX_ORDER, Scorer, State, Step
from tallygram.text.word_table cimport NO_WORD, UNLISTED

from itertools import zip_longest

from tallygram.ngrams.compact import CompactLayout

cdef enum:
    WINDOW = MAX_PROBES  # words scored side by side


cdef inline int depth_of(const int64_t* state) noexcept nogil:
    return state[0] & 0xFF


cdef inline int length_of(const int64_t* state) noexcept nogil:
    return state[0] >> 8 & 0xFF


@cython.final
@cython.auto_pickle(False)
cdef class TrieScorer(Scorer):
    cdef OrderRows levels[MAX_ORDER + 1]  # from 1; the one after the top order is empty, and only prefetched
    cdef Array log_probs[MAX_ORDER]
    cdef Array log_backoffs[MAX_ORDER]
    cdef const GroupedOrder* groups  # in place of those three, for the compact layout
    cdef int64_t sizes[MAX_ORDER]
    cdef int longest_length  # of a history that a state tracks
    cdef bint is_uniform
    cdef float log_unseen  # the weight of a history that was never seen
    cdef double log_uniform
    cdef float log_zero  # what stands for a probability or a weight of 0
    cdef double log_share  # of the probability of <unk>, that one word outside the vocabulary gets

    def __init__(self, layout, float log_zero=-INFINITY):
        """The layout owns all the memory that the pointers reach."""
        trie, vocabulary, unseen = layout.trie, layout.vocabulary, layout.settings.unseen
        if not 1 <= trie.order <= MAX_ORDER or trie.sizes[0] != len(vocabulary):
            raise ValueError("the trie does not fit the vocabulary")
        super().__init__(vocabulary, layout.settings, trie.order, trie.order, layout)
        for k, size in enumerate(trie.sizes):
            self.sizes[k] = size
        if isinstance(layout, CompactLayout):
            self.groups = (<Groups?>layout.groups).orders
        else:
            for k, log_probs in enumerate(layout.log_probs):
                set_array(&self.log_probs[k], log_probs, "f4")
            for k, (log_backoffs, index) in enumerate(zip_longest(layout.log_backoffs, layout.indexes)):
                set_array(&self.log_backoffs[k], log_backoffs, "f4")
                set_order_rows(&self.levels[k + 1], trie.words[k + 1], trie.children[k], index, len(vocabulary))
        self.longest_length = 0 if unseen.kind == "back off" else trie.order - 1
        self.is_uniform, self.log_unseen = unseen.is_uniform, log10(unseen.factor)
        self.log_uniform = -log10(layout.predicted_words) if self.is_uniform else 0
        self.log_share, self.log_zero = -log10(layout.settings.unknown_words), log_zero

    def content_hash(self):
        return self.stored.content_hash()

    cdef inline bint aim_at(self, Probe* probe, int length, int64_t history) noexcept nogil:
        """Set the probe on the followers of a history of this length, and say whether it has any."""
        if self.groups:
            return aim_in_groups(probe, self.groups + length - 1, history)
        return aim(probe, &self.levels[length], history)

    cdef inline void search(self, int length, Probe* probes, int count) noexcept nogil:
        """Run probes that were aimed at histories of this length. `found` then gives each one's row."""
        if self.groups:
            find_places(self.groups + length, probes, count)
        else:
            run_probes(probes, count)

    cdef inline int64_t found(self, int length, Probe* probe) noexcept nogil:
        """The row or NO_ROW. The end of its followers is asked for, since the next search starts there."""
        if self.groups:
            return probe.row
        cdef int64_t row = found_row(probe)
        prefetch_cell(&self.levels[length + 1].starts, row + 1)
        return row

    cdef inline void prefetch_row(self, int length, int64_t row) noexcept nogil:
        if self.groups:
            prefetch_group(self.groups + length - 1, max(row, 0))
        else:
            prefetch_cell(&self.log_probs[length - 1], row)
            prefetch_cell(&self.levels[length].starts, row + 1)

    cdef inline float log_backoff(self, int length, int64_t row) noexcept nogil:
        if self.groups:
            return log_weight_at(self.groups + length - 1, row)
        return log_at(&self.log_backoffs[length - 1], row)

    cdef inline double log_prob(
        self, const int64_t* before, int before_depth, int length, const int64_t* rows, int depth
    ) noexcept nogil:
        """The longest match, plus the back-off weight of each history too long to have matched."""
        cdef int k
        cdef double total
        if self.groups:
            total = log_prob_at(self.groups, before, rows, depth)
        else:
            total = log_at(&self.log_probs[depth - 1], rows[depth - 1])
        if self.is_uniform and depth <= length and total > -INFINITY:
            return self.log_uniform_share(before, before_depth, length)
        if total == -INFINITY:
            total = self.log_zero
        for k in range(depth - 1, min(before_depth, self.order - 1)):
            total += max(self.log_backoff(k + 1, before[k]), self.log_zero)
        if length > before_depth:
            total += <double>max(self.log_unseen, self.log_zero) * (length - before_depth)
        return total

    cdef inline double log_uniform_share(self, const int64_t* rows, int depth, int length) noexcept nogil:
        """Under the uniform rule, what a word gets that does not follow the whole history."""
        if depth < length:
            return self.log_uniform
        return self.log_uniform + self.log_backoff(length, rows[length - 1])

    cdef double score_run(
        self, const int32_t* ids, Py_ssize_t size, double* log_probs, uint8_t* orders
    ) noexcept nogil:
        """Goes order by order over a window of words, whose searches run in lock step."""
        cdef int64_t rows[(WINDOW + 1) * MAX_ORDER]  # the contexts: the last window's last, then this one's
        cdef int depths[WINDOW + 1]
        cdef int matched[WINDOW]
        cdef int32_t keys[WINDOW]  # for each of the matched
        cdef Probe probes[WINDOW]
        cdef int top = self.order, count, i, j, k, matched_count, probe_count, length = 0
        cdef int32_t word, start_id = self.start_id
        cdef int64_t row
        cdef double total = 0, value
        depths[0] = 0
        while size:
            count, matched_count = min(size, WINDOW), 0
            for i in range(1, count + 1):
                word = self.unknown_id if ids[i - 1] == UNLISTED else ids[i - 1]
                rows[i * top], depths[i] = word, word != NO_WORD
                matched[matched_count], keys[matched_count] = i, word
                matched_count += word != NO_WORD and word != start_id
                self.prefetch_row(1, word)
            for k in range(1, top):
                probe_count = 0
                for j in range(matched_count):
                    i = matched[j]
                    probes[probe_count].word, probes[probe_count].label = keys[j], i
                    if depths[i - 1] >= k:
                        probe_count += self.aim_at(probes + probe_count, k, rows[(i - 1) * top + k - 1])
                self.search(k, probes, probe_count)
                matched_count = 0
                for j in range(probe_count):
                    row, i = self.found(k, probes + j), probes[j].label
                    rows[i * top + k] = row
                    depths[i] += row != NO_ROW
                    matched[matched_count], keys[matched_count] = i, probes[j].word
                    matched_count += row != NO_ROW
                if not matched_count:
                    break
            for i in range(1, count + 1):
                value = 0
                if depths[i] and ids[i - 1] != start_id:
                    value = self.log_prob(rows + (i - 1) * top, depths[i - 1], length, rows + i * top, depths[i])
                    if ids[i - 1] == UNLISTED:
                        value += self.log_share
                    length = min(length + 1, self.longest_length)
                else:
                    length = min(depths[i], self.longest_length)
                total += value
                if log_probs:
                    log_probs[i - 1], orders[i - 1] = value, depths[i]
            memcpy(rows, rows + count * top, top * sizeof(int64_t))
            depths[0] = depths[count]
            ids, size = ids + count, size - count
            if log_probs:
                log_probs, orders = log_probs + count, orders + count
        return total

    cdef inline void write_state(self, const int64_t* rows, int depth, int length, int64_t* state) noexcept nogil:
        """Forget the first word for as long as the history has no followers and the weight of an unseen one."""
        cdef Probe probe
        cdef int k
        depth = min(depth, self.order - 1)
        while depth and not self.aim_at(&probe, depth, rows[depth - 1]):
            if self.log_backoff(depth, rows[depth - 1]) != self.log_unseen:
                break
            depth -= 1
        state[0] = depth | min(length, self.longest_length) << 8
        for k in range(self.order - 1):
            state[k + 1] = rows[min(k, depth)] & -<int64_t>(k < depth)

    cdef void start(self, bint bos, int64_t* state) noexcept nogil:
        cdef int64_t rows[2]
        rows[0] = rows[1] = self.start_id
        self.write_state(rows, bos, bos, state)

    cdef bint accepts(self, const int64_t* state) noexcept nogil:
        cdef bint fits = depth_of(state) < self.order and length_of(state) <= self.longest_length
        cdef int k
        for k in range(depth_of(state)):
            fits = fits and 0 <= state[k + 1] < self.sizes[k]
        return fits

    cdef Step step(self, const int64_t* state, int32_t word, int64_t* next_state) noexcept nogil:
        cdef int64_t rows[MAX_ORDER + 1]
        cdef Probe probes[MAX_ORDER]
        cdef int k, depth = 1, count = 0
        rows[0] = self.unknown_id if word == UNLISTED else word
        self.prefetch_row(1, rows[0])
        while count < depth_of(state) and self.aim_at(probes + count, count + 1, state[count + 1]):
            probes[count].word = rows[0]
            count += 1
        if not self.groups:  # every order has the same key, so all can search at once
            run_probes(probes, count)
        for k in range(count if self.groups else 0):
            prefetch_group(self.groups + k + 1, probes[k].row + probes[k].span // 2)
        while depth <= count:
            if self.groups:
                probes[depth - 1].word = probes[max(depth - 2, 0)].word
                self.search(depth, probes + depth - 1, 1)
            rows[depth] = self.found(depth, probes + depth - 1)
            if rows[depth] == NO_ROW:
                break
            depth += 1
        return Step(self.end_step(state, word, rows, depth, next_state), depth)

    cdef void step_each(
        self, Py_ssize_t count, const int64_t* states, const int32_t* words, int64_t* next_states, double* log_probs
    ) noexcept nogil:
        """Goes order by order over a window of states, as `score_run` does over words."""
        cdef int64_t rows[WINDOW * (MAX_ORDER + 1)]
        cdef int depths[WINDOW]
        cdef int matched[WINDOW]
        cdef int32_t keys[WINDOW]  # for each of the matched
        cdef Probe probes[WINDOW]
        cdef const int64_t* state
        cdef int size = self.state_size, top = self.order + 1, window, i, j, k, matched_count, probe_count
        cdef int64_t row
        while count:
            window = matched_count = min(count, WINDOW)
            for i in range(window):
                state = states + i * size
                rows[i * top], depths[i], matched[i] = self.unknown_id if words[i] == UNLISTED else words[i], 1, i
                keys[i] = rows[i * top]
                self.prefetch_row(1, keys[i])
                for k in range(1, depth_of(state) + 1):
                    self.prefetch_row(k, state[k])
            for k in range(1, self.order):
                probe_count = 0
                for j in range(matched_count):
                    i = probes[probe_count].label = matched[j]
                    probes[probe_count].word = keys[j]
                    if depth_of(states + i * size) >= k:
                        probe_count += self.aim_at(probes + probe_count, k, states[i * size + k])
                self.search(k, probes, probe_count)
                matched_count = 0
                for j in range(probe_count):
                    row, i = self.found(k, probes + j), probes[j].label
                    rows[i * top + k], matched[matched_count], keys[matched_count] = row, i, probes[j].word
                    depths[i] += row != NO_ROW
                    matched_count += row != NO_ROW
            for i in range(window):
                state = states + i * size
                log_probs[i] = self.end_step(state, words[i], rows + i * top, depths[i], next_states + i * size)
            states, next_states = states + window * size, next_states + window * size
            count, words, log_probs = count - window, words + window, log_probs + window

    cdef inline double end_step(
        self, const int64_t* state, int32_t word, int64_t* rows, int depth, int64_t* next_state
    ) noexcept nogil:
        """Given the word's context, write the next state and return the log probability."""
        if word == self.start_id:
            self.start(True, next_state)
            return -INFINITY
        rows[depth] = 0
        self.write_state(rows, depth, length_of(state) + 1, next_state)
        cdef double log_prob = self.log_prob(state + 1, depth_of(state), length_of(state), rows, depth)
        return log_prob + self.log_share if word == UNLISTED else log_prob

    def followers(self, State state not None):
        """Where the next word's probabilities lie, as `trie_prediction.Followers` describes."""
        self.check_state(state)
        cdef const int64_t* rows = state.cells + 1
        cdef Probe probe
        cdef int k, depth = depth_of(state.cells), length = length_of(state.cells)
        cdef double log_weight = <double>self.log_unseen * (length - depth) if length > depth else 0
        followers = []
        for k in range(depth, 0, -1):
            if self.aim_at(&probe, k, rows[k - 1]) and (k == length or not self.is_uniform):
                followers.append((k, probe.row, probe.row + probe.span, log_weight))
            log_weight += self.log_backoff(k, rows[k - 1])
        k = 0
        if self.is_uniform and length:
            k, log_weight = self.order, self.log_uniform_share(rows, depth, length)
        followers.append((k, 0, self.sizes[0], log_weight))
        return followers[::-1]
