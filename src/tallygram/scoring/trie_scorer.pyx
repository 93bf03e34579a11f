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
    GroupedOrder, Groups, Probe, aim_in_groups, find_grouped_rows, find_places, log_prob_at, log_weight_at,
    prefetch_group
)
from tallygram.ngrams.search cimport (
    MAX_PROBES, NO_ROW, Array, Followers, OrderForEach, OrderRows, find_rows, followers_of, log_at, prefetch_cell,
    set_array, set_order_rows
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

    cdef inline Followers followers_after(self, int length, int64_t history) noexcept nogil:
        cdef Probe probe
        if not self.groups:
            return followers_of(&self.levels[length], history)
        if aim_in_groups(&probe, self.groups + length - 1, history):
            return Followers(probe.row, probe.span)
        return Followers(0, 0)

    cdef inline int extend(
        self, int length, int count, int* places, int64_t* histories, int32_t* keys, int64_t* rows, int stride,
        int* depths
    ) noexcept nogil:
        """Search after histories of this length, and add the rows found to the contexts at these `places`.

        Those that were found stay in `places` and `keys`. Returns how many they are.
        """
        cdef int i, j, found = 0
        cdef Array next_starts = self.levels[length + 1].starts
        if not self.sizes[length]:
            return 0
        if self.groups:
            find_grouped_rows(self.groups + length, count, histories, keys)
        else:
            find_rows(self.levels[length], count, histories, keys)
        for j in range(count):
            i = places[found] = places[j]
            rows[i * stride + length], keys[found] = histories[j], keys[j]
            depths[i] = length + (histories[j] != NO_ROW)
            found += histories[j] != NO_ROW
            prefetch_cell(&next_starts, histories[j] + 1)  # the end of its followers, for the next search
        return found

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
        cdef int64_t histories[WINDOW]
        cdef int top = self.order, count, i, j, k, matched_count, search_count, length = 0
        cdef int32_t word, start_id = self.start_id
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
                search_count = 0
                for j in range(matched_count):
                    i = matched[search_count] = matched[j]
                    histories[search_count], keys[search_count] = rows[(i - 1) * top + k - 1], keys[j]
                    search_count += depths[i - 1] >= k
                matched_count = self.extend(k, search_count, matched, histories, keys, rows, top, depths)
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
        cdef int k
        depth = min(depth, self.order - 1)
        while depth and not self.followers_after(depth, rows[depth - 1]).count:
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
        rows[0] = self.unknown_id if word == UNLISTED else word
        self.prefetch_row(1, rows[0])
        cdef int depth = self.context_in_groups(state, rows) if self.groups else self.context_in_records(state, rows)
        return Step(self.end_step(state, word, rows, depth, next_state), depth)

    cdef inline int context_in_records(self, const int64_t* state, int64_t* rows) noexcept nogil:
        """Complete the context of the word in `rows[0]`, and return its depth. All orders are searched at once."""
        cdef int32_t words[MAX_ORDER]
        cdef int depth = 1, count = 0
        while count < depth_of(state) and self.sizes[count + 1]:
            rows[count + 1], words[count] = state[count + 1], rows[0]
            count += 1
        find_rows(<OrderForEach>self.levels + 1, count, rows + 1, words)
        while depth <= count and rows[depth] != NO_ROW:
            prefetch_cell(&self.levels[depth + 1].starts, rows[depth] + 1)
            depth += 1
        return depth

    cdef inline int context_in_groups(self, const int64_t* state, int64_t* rows) noexcept nogil:
        """The same for the compact layout, where each order has to wait for its key."""
        cdef Probe probes[MAX_ORDER]
        cdef int k, count = 0
        while count < depth_of(state) and aim_in_groups(probes + count, self.groups + count, state[count + 1]):
            prefetch_group(self.groups + count + 1, probes[count].row + probes[count].span // 2)
            count += 1
        for k in range(count):
            probes[k].word = probes[k - 1].word if k else rows[0]
            find_places(self.groups + k + 1, probes + k, 1)
            rows[k + 1] = probes[k].row
            if rows[k + 1] == NO_ROW:
                return k + 1
        return count + 1

    cdef void step_each(
        self, Py_ssize_t count, const int64_t* states, const int32_t* words, int64_t* next_states, double* log_probs
    ) noexcept nogil:
        """Goes order by order over a window of states, as `score_run` does over words."""
        cdef int64_t rows[WINDOW * (MAX_ORDER + 1)]
        cdef int depths[WINDOW]
        cdef int matched[WINDOW]
        cdef int32_t keys[WINDOW]  # for each of the matched
        cdef int64_t histories[WINDOW]
        cdef const int64_t* state
        cdef int size = self.state_size, top = self.order + 1, window, i, j, k, matched_count, search_count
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
                search_count = 0
                for j in range(matched_count):
                    i = matched[search_count] = matched[j]
                    histories[search_count], keys[search_count] = states[i * size + k], keys[j]
                    search_count += depth_of(states + i * size) >= k
                matched_count = self.extend(k, search_count, matched, histories, keys, rows, top, depths)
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
        cdef Followers among
        cdef int k, depth = depth_of(state.cells), length = length_of(state.cells)
        cdef double log_weight = <double>self.log_unseen * (length - depth) if length > depth else 0
        followers = []
        for k in range(depth, 0, -1):
            among = self.followers_after(k, rows[k - 1])
            if among.count and (k == length or not self.is_uniform):
                followers.append((k, among.first, among.first + among.count, log_weight))
            log_weight += self.log_backoff(k, rows[k - 1])
        k = 0
        if self.is_uniform and length:
            k, log_weight = self.order, self.log_uniform_share(rows, depth, length)
        followers.append((k, 0, self.sizes[0], log_weight))
        return followers[::-1]
