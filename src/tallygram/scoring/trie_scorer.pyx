"""The scorer for a trie, in the plain or the compact layout.

A *context* is the rows of the n-grams that end at one word, shortest first. Its *depth* is the number of those rows.
The model has the suffix of each of its n-grams too, so a search can stop at the first order that has no match.

Up to 64 searches run side by side, each in a *lane*. A search looks among the followers of a history for a *key*. In
the plain layout the key is the word id, at every order. In the compact layout it is the word id only for the bigram. At
each higher order, it is the position that the match in the order below has among the followers of its own history.

A state is one header cell followed by a context. The header's low byte is the depth, and its next byte is the length of
the history, up to order - 1. That length stays 0 in an ordinary back-off model, whose scores do not depend on it.
"""

cimport cython
from libc.math cimport INFINITY, log10
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from tallygram.ngrams.compact.groups cimport (
    GroupedOrder, Groups, Probe, aim_in_groups, find_grouped_rows, find_places, log_prob_at, log_weight_at,
    prefetch_group
)
from tallygram.ngrams.search cimport (
    NO_ROW, Array, Followers, GridView, OrderForEach, OrderRows, find_in_grid, find_rows, followers_of, log_at,
    prefetch_cell, set_array, set_order_rows, word_at
)
from tallygram.runtime.lanes cimport LANES, Lanes, first_lanes, lane_if, take_lane
from tallygram.runtime.native cimport lowest_bit
from tallygram.scoring.scorer cimport Scorer, State, Step
from tallygram.ngrams.constants cimport MAX_ORDER
from tallygram.text.words.word_table cimport UNLISTED

from itertools import zip_longest

from tallygram.ngrams.compact.compact_layout import CompactLayout
from tallygram.ngrams.grid import grids_of

cdef enum:
    PITCH = LANES + 1  # The stride from one order's rows to the next order's, where many contexts lie side by side.
    WORD_SLOTS = 2048  # The size of the table in which `find_matches` looks up the lane of a word.
    ROWS_PER_SEARCH = 8  # Reading this many consecutive rows takes about as long as one search among them.

ctypedef struct Contexts:  # One context for each lane.
    int64_t* rows  # Lane i's row of order k + 1 is rows[k * pitch + i].
    Lanes reach[MAX_ORDER + 1]  # reach[k] is the set of lanes that have a row of order k + 1.


cdef inline int depth_of(const int64_t* state) noexcept nogil:
    """Return the number of rows in a state's context."""
    return state[0] & 0xFF


cdef inline int length_of(const int64_t* state) noexcept nogil:
    """Return the length of a state's history, which can exceed its depth if the history was never seen."""
    return state[0] >> 8 & 0xFF


@cython.final
@cython.auto_pickle(False)
cdef class TrieScorer(Scorer):
    """A scorer that searches the trie of a `Layout` in place."""

    # levels[k] holds the followers of the histories of k words. The level after the top order is only prefetched.
    cdef OrderRows levels[MAX_ORDER + 1]
    cdef Array log_probs[MAX_ORDER]
    cdef Array log_backoffs[MAX_ORDER]
    cdef GridView grids[MAX_ORDER]
    cdef list grid_arrays
    cdef const GroupedOrder* groups  # For the compact layout, this replaces all the fields above. Otherwise NULL.
    cdef int64_t sizes[MAX_ORDER]
    cdef int longest_length  # The longest history whose length a state records.
    cdef bint is_uniform  # Whether the model backs off to a uniform distribution, instead of a shorter history.
    cdef float log_unseen  # The log back-off weight of a history that was never seen.
    cdef double log_uniform  # The log probability of each word in that uniform distribution.
    cdef float log_zero  # The logarithm to use for a probability or a weight of 0.
    cdef double log_unlisted_fraction  # log10 of the fraction of P(<unk>) that one word outside the vocabulary gets.

    def __init__(self, layout, float log_zero=-INFINITY):
        """Point at the layout's arrays. The layout and `grid_arrays` keep all of that memory alive.

        `log_zero` replaces the logarithm of 0. The kenlm module passes a finite number, as KenLM would use.
        """
        cdef const uint8_t[::1] cells, columns
        cdef const int32_t[::1] starts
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
            self.grid_arrays = grids_of(trie)
            for k, (cells, columns, starts) in enumerate(self.grid_arrays, 1):
                self.grids[k] = GridView(&cells[0], &columns[0], &starts[0])
        self.longest_length = 0 if unseen.kind == "back off" else trie.order - 1
        self.is_uniform = unseen.is_uniform
        self.log_unseen = log10(unseen.factor)
        self.log_uniform = -log10(layout.predicted_words) if self.is_uniform else 0
        self.log_unlisted_fraction = -log10(layout.settings.unknown_words)
        self.log_zero = log_zero

    def content_hash(self):
        return self.stored.content_hash()

    cdef inline Followers followers_after(self, int length, int64_t history) noexcept nogil:
        """Return the range of rows that follow a history, as its first row and its number of rows.

        The history is the row `history` among the n-grams of order `length`.
        """
        cdef Probe probe
        if not self.groups:
            return followers_of(&self.levels[length], history)
        if aim_in_groups(&probe, self.groups + length - 1, history):
            return Followers(probe.row, probe.span)
        return Followers(0, 0)

    cdef inline Lanes extend(
        self, int length, Lanes sought, const int64_t* histories, int32_t* keys, int64_t* rows
    ) noexcept nogil:
        """For each lane in the set `sought`, search the followers of the lane's history for the lane's key.

        `histories`, `keys` and `rows` each have an item for each lane. A history is a row of order `length`. The row of
        each follower that is found is written to `rows`. Returns the set of the lanes that found one.
        """
        if not sought or not self.sizes[length]:
            return 0
        if self.groups:
            return find_grouped_rows(self.groups + length, sought, histories, keys, rows)
        cdef Lanes found = 0
        if self.grids[length].cells:
            found = find_in_grid(self.grids[length], self.levels + length, &sought, histories, keys, rows)
        return found | find_rows(self.levels[length], sought, histories, keys, rows)

    cdef inline void prefetch_row(self, int length, int64_t row) noexcept nogil:
        """Start loading a row of order `length` into the processor's cache."""
        if self.groups:
            prefetch_group(self.groups + length - 1, max(row, 0))
        else:
            prefetch_cell(&self.log_probs[length - 1], row)
            prefetch_cell(&self.levels[length].starts, row + 1)

    cdef inline float log_backoff(self, int length, int64_t row) noexcept nogil:
        """Return the log back-off weight of a row of order `length`."""
        if self.groups:
            return log_weight_at(self.groups + length - 1, row)
        return log_at(&self.log_backoffs[length - 1], row)

    cdef inline float stored_log_prob(
        self, const Contexts* before, const Contexts* after, int pitch, int64_t lane, int depth
    ) noexcept nogil:
        """Return the stored log probability of a lane's longest matching n-gram, which has `depth` words.

        `before` holds the contexts of the lanes' histories, and `after` the contexts that end at the words being
        scored. In both, `pitch` is the distance between a lane's rows for two consecutive orders.
        """
        if self.groups:
            return log_prob_at(self.groups, before.rows + lane, after.rows + lane, depth, pitch)
        return log_at(&self.log_probs[depth - 1], after.rows[(depth - 1) * pitch + lane])

    cdef inline void back_off(
        self, const Contexts* before, const Contexts* after, int pitch, double* log_probs, uint8_t* depths
    ) noexcept nogil:
        """Write each lane's log probability to `log_probs`, and the length of its longest match to `depths`.

        `before` holds the contexts of the lanes' histories, and `after` the contexts that end at the words being
        scored. By the back-off rule, a word's log probability is that of its longest match, plus the log back-off
        weight of each history that was too long to match.
        """
        cdef int k
        cdef int64_t i
        cdef Lanes left
        cdef float stored, log_zero = self.log_zero
        for k in range(self.order):
            left = after.reach[k] & ~after.reach[k + 1]
            while left:
                i = take_lane(&left)
                stored = self.stored_log_prob(before, after, pitch, i, k + 1)
                log_probs[i], depths[i] = log_zero if stored == -INFINITY else stored, k + 1
            left = before.reach[k] & after.reach[0] & ~after.reach[k + 1]
            while left:
                i = take_lane(&left)
                log_probs[i] += max(self.log_backoff(k + 1, before.rows[k * pitch + i]), log_zero)

    cdef double by_unseen_rule(
        self, double log_prob, const Contexts* before, const Contexts* after, int pitch, int lane, int depth, int length
    ) noexcept nogil:
        """Correct the `log_prob` that `back_off` gave to one lane by the model's `UnseenRule`, and return it.

        The rule says how to score unseen n-grams in a model that does not simply back off, such as add-k or stupid
        backoff. `depth` is the length of the longest matching n-gram, and `length` is the length of the history.
        """
        cdef int before_depth = 0
        while before.reach[before_depth] >> lane & 1:
            before_depth += 1
        if self.is_uniform and depth <= length and self.stored_log_prob(before, after, pitch, lane, depth) > -INFINITY:
            return self.uniform_log_prob(before.rows + lane, pitch, before_depth, length)
        if length > before_depth:
            log_prob += <double>max(self.log_unseen, self.log_zero) * (length - before_depth)
        return log_prob

    cdef inline double uniform_log_prob(self, const int64_t* rows, int pitch, int depth, int length) noexcept nogil:
        """Return the log probability of an unseen n-gram in a model that backs off straight to uniform.

        This is the uniform log probability, plus the whole history's log back-off weight if the model has that history.
        The history has `length` words. `rows` is its context, which has `depth` rows, `pitch` items apart.
        """
        if depth < length:
            return self.log_uniform
        return self.log_uniform + self.log_backoff(length, rows[(length - 1) * pitch])

    cdef double score_run(
        self, const int32_t* ids, Py_ssize_t size, double* log_probs, uint8_t* orders
    ) noexcept nogil:
        """Score consecutive words, and return the sum of their log probabilities, as `Scorer.score_run` does.

        Up to `LANES` words are searched side by side, one order at a time. A word's history is given by the rows that
        were found for the word before it.
        """
        cdef int64_t rows[MAX_ORDER * PITCH]  # Each order starts with the row of the previous window's last word.
        cdef int32_t keys[LANES]
        cdef double own_values[LANES]
        cdef uint8_t own_depths[LANES]
        cdef double* values = log_probs if log_probs else <double*>own_values
        cdef uint8_t* depths = orders if log_probs else <uint8_t*>own_depths
        cdef Contexts before, after
        cdef Lanes markers, starts, words, unlisted, reach
        cdef uint64_t carried = 0  # Bit k says whether the previous window's last word has a row of order k + 1.
        cdef int top = self.order, count, i, k, length = 0
        cdef int32_t word, start_id = self.start_id, unknown_id = self.unknown_id
        cdef double total = 0
        before.rows, after.rows = rows, rows + 1
        before.reach[top - 1] = after.reach[top] = 0
        while size:
            count, markers, starts, unlisted = min(size, LANES), 0, 0, 0
            for i in range(count):
                word = ids[i]
                if word < 0 or word == start_id:
                    unlisted |= lane_if(i, word == UNLISTED)
                    starts |= lane_if(i, word == start_id)
                    markers |= lane_if(i, word != UNLISTED)
                    word = start_id if word == start_id else unknown_id
                    values[i], depths[i] = 0, word == start_id
                rows[i + 1] = keys[i] = word
                self.prefetch_row(1, word)
            after.reach[0] = words = first_lanes(count) & ~markers
            for k in range(top - 1):
                reach = after.reach[k] | (0 if k else starts)
                before.reach[k] = (reach << 1 | carried >> k & 1) & words
                carried = carried & ~lane_if(k, True) | lane_if(k, reach >> LANES - 1)
                after.reach[k + 1] = self.extend(
                    k + 1, before.reach[k] & reach, rows + k * PITCH, keys, after.rows + (k + 1) * PITCH
                )
            self.back_off(&before, &after, PITCH, values, depths)
            if self.longest_length:
                for i in range(count):
                    if words >> i & 1:
                        values[i] = self.by_unseen_rule(values[i], &before, &after, PITCH, i, depths[i], length)
                    length = min(length + 1 if words >> i & 1 else depths[i], self.longest_length)
            while unlisted:
                i = take_lane(&unlisted)
                values[i] += self.log_unlisted_fraction
            for i in range(count):
                total += values[i]
            for k in range(top - 1):
                rows[k * PITCH] = rows[k * PITCH + count]
            ids, size = ids + count, size - count
            if log_probs:
                values, depths = values + count, depths + count
        return total

    cdef inline void write_state(
        self, const int64_t* rows, int pitch, int depth, int length, int64_t* state
    ) noexcept nogil:
        """Write the state for a context, without the rows that cannot affect a later score.

        The row of the longest n-gram is dropped if it has no followers and its back-off weight equals that of an unseen
        history. This is repeated until a row has to stay, so that more histories share one state. Unused cells are set
        to 0, so that states can be compared.
        """
        cdef int k
        depth = min(depth, self.order - 1)
        while depth and not self.followers_after(depth, rows[(depth - 1) * pitch]).count:
            if self.log_backoff(depth, rows[(depth - 1) * pitch]) != self.log_unseen:
                break
            depth -= 1
        state[0] = depth | min(length, self.longest_length) << 8
        for k in range(self.order - 1):
            state[k + 1] = rows[k * pitch] & -<int64_t>(k < depth)

    cdef void start(self, bint bos, int64_t* state) noexcept nogil:
        cdef int64_t row = self.start_id
        self.write_state(&row, 0, bos, bos, state)

    cdef bint accepts(self, const int64_t* state) noexcept nogil:
        cdef bint fits = depth_of(state) < self.order and length_of(state) <= self.longest_length
        cdef int k
        for k in range(depth_of(state)):
            fits = fits and 0 <= state[k + 1] < self.sizes[k]
        return fits

    cdef Step step(self, const int64_t* state, int32_t word, int64_t* next_state) noexcept nogil:
        """Score one word after a state, and write the next state."""
        cdef int64_t rows[MAX_ORDER]
        cdef Contexts before, after
        cdef double log_prob
        cdef uint8_t order
        rows[0] = self.unknown_id if word == UNLISTED else word
        self.prefetch_row(1, rows[0])
        cdef int k, depth = self.context_in_groups(state, rows) if self.groups else self.context_in_records(state, rows)
        before.rows, after.rows = <int64_t*>state + 1, rows
        for k in range(self.order + 1):
            before.reach[k], after.reach[k] = k < depth_of(state), k < depth
        self.end_steps(1, state, &word, &before, &after, 1, next_state, &log_prob, &order)
        return Step(log_prob, order)

    cdef inline int context_in_records(self, const int64_t* state, int64_t* rows) noexcept nogil:
        """Complete a word's context in the plain layout, and return the context's depth.

        On entry, `rows[0]` is the id of the word that follows `state`. The rows of the longer n-grams that end in that
        word are written after it. All the orders are searched at once, each in a lane of its own.
        """
        cdef int32_t words[MAX_ORDER]
        cdef int k
        for k in range(depth_of(state)):
            words[k] = rows[0]
        cdef Lanes found = find_rows(
            <OrderForEach>self.levels + 1, first_lanes(depth_of(state)), state + 1, words, rows + 1
        )
        return 1 + lowest_bit(~found)

    cdef inline int context_in_groups(self, const int64_t* state, int64_t* rows) noexcept nogil:
        """Complete a word's context in the compact layout, and return the context's depth.

        On entry, `rows[0]` is the id of the word that follows `state`. The rows of the longer n-grams that end in that
        word are written after it. The orders are searched one after another, because each gets its key from the match
        in the order below.
        """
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
        """Score each word after its own state, and write the next states.

        The states are taken in batches of up to `LANES`, one in each lane. Each order is searched for the whole batch
        before the next order is.
        """
        cdef int64_t histories[MAX_ORDER * PITCH]
        cdef int64_t rows[MAX_ORDER * PITCH]
        cdef int32_t keys[LANES]
        cdef uint8_t depths[LANES]
        cdef Contexts before, after
        cdef Py_ssize_t size = self.state_size, top = self.order, window, i, k
        cdef Lanes deeper
        before.rows, after.rows, after.reach[top] = histories, rows, 0
        while count:
            window = min(count, LANES)
            for k in range(top):
                before.reach[k] = 0
            for i in range(window):
                rows[i] = keys[i] = self.unknown_id if words[i] == UNLISTED else words[i]
                self.prefetch_row(1, keys[i])
                for k in range(top - 1):
                    histories[k * PITCH + i] = states[i * size + k + 1]
                before.reach[depth_of(states + i * size)] |= lane_if(i, True)
            deeper = 0
            # So far reach[k] holds the lanes of depth k. This turns it into the lanes of any greater depth.
            for k in reversed(range(top)):
                before.reach[k], deeper = deeper, deeper | before.reach[k]
            after.reach[0] = first_lanes(window)
            for k in range(top - 1):
                after.reach[k + 1] = self.extend(
                    k + 1, before.reach[k] & after.reach[k], histories + k * PITCH, keys, rows + (k + 1) * PITCH
                )
            self.end_steps(window, states, words, &before, &after, PITCH, next_states, log_probs, depths)
            states, next_states = states + window * size, next_states + window * size
            count, words, log_probs = count - window, words + window, log_probs + window

    cdef inline void end_steps(
        self, int count, const int64_t* states, const int32_t* words, const Contexts* before, const Contexts* after,
        int pitch, int64_t* next_states, double* log_probs, uint8_t* depths
    ) noexcept nogil:
        """Write the log probability, the matched order and the next state of each of `count` words.

        The searches must be done already. `before` holds the contexts of the words' histories, and `after` the contexts
        that end at the words.
        """
        cdef int i, length, size = self.state_size
        self.back_off(before, after, pitch, log_probs, depths)
        for i in range(count):
            length = length_of(states + i * size)
            if self.longest_length:
                log_probs[i] = self.by_unseen_rule(log_probs[i], before, after, pitch, i, depths[i], length)
            if words[i] == self.start_id:
                self.start(True, next_states + i * size)
                log_probs[i] = -INFINITY
                continue
            if words[i] == UNLISTED:
                log_probs[i] += self.log_unlisted_fraction
            self.write_state(after.rows + i, pitch, depths[i], length + 1, next_states + i * size)

    cdef bint find_matches(
        self, Py_ssize_t count, const int64_t* states, Py_ssize_t stride, int word_count, const int32_t* words,
        uint64_t* matches, double* log_weights
    ) noexcept nogil:
        """Find the words that follow the last word of each state, as `Scorer.find_matches` describes.

        Any other word matches no n-gram longer than its unigram, so it takes all the state's back-off weights.
        """
        cdef int32_t ids[LANES]
        cdef uint8_t lane_of[WORD_SLOTS]
        cdef const int64_t* state
        cdef int64_t last_word = NO_ROW
        cdef Lanes found = 0, displaced = 0
        cdef Py_ssize_t i, k
        if self.longest_length:  # An `UnseenRule` can change the score and the next state.
            return False
        memset(lane_of, 0, WORD_SLOTS)
        for k in range(word_count):
            ids[k] = self.unknown_id if words[k] == UNLISTED else words[k]
            lane_of[ids[k] & WORD_SLOTS - 1] = k
            self.prefetch_row(1, ids[k])
        for k in range(word_count):  # A word that lost its slot to another is reported as a match, which is safe.
            displaced |= lane_if(k, lane_of[ids[k] & WORD_SLOTS - 1] != k)
        for i in range(count):
            state = states + i * stride
            log_weights[i] = 0
            for k in range(depth_of(state)):
                log_weights[i] += max(self.log_backoff(k + 1, state[k + 1]), self.log_zero)
            if depth_of(state) and state[1] != last_word:
                last_word = state[1]
                found = self.lanes_following(last_word, word_count, ids, lane_of) | displaced
            matches[i] = found if depth_of(state) else 0
        return True

    cdef inline Lanes lanes_following(
        self, int64_t history, int word_count, const int32_t* ids, const uint8_t* lane_of
    ) noexcept nogil:
        """Return the lanes whose word forms a bigram with the word `history`.

        A short list of followers is read whole, and each is looked up in `lane_of`. A long one is searched.
        """
        cdef int64_t histories[LANES]
        cdef int64_t rows[LANES]
        cdef int32_t keys[LANES]
        cdef Followers among = self.followers_after(1, history)
        cdef Lanes found = 0
        cdef int64_t row, lane
        cdef int32_t word
        if not self.groups and among.count <= ROWS_PER_SEARCH * word_count:
            for row in range(among.first, among.first + among.count):
                word = word_at(self.levels + 1, row)
                lane = lane_of[word & WORD_SLOTS - 1]
                found |= lane_if(lane, ids[lane] == word)
            return found
        for lane in range(word_count):
            histories[lane], keys[lane] = history, ids[lane]
        return self.extend(1, first_lanes(word_count), histories, keys, rows)

    def followers(self, State state not None):
        """Return the ranges of rows that hold the next word's probabilities after a state.

        There is one `(level, start, stop, log_weight)` for each suffix of the history that gives any word its
        probability, shortest first. `level` is the suffix's length, and its followers are the rows from `start` to
        `stop`. `log_weight` is the sum of the log back-off weights of the longer suffixes. A `level` equal to the
        model's order stands for the uniform distribution.
        """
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
            k, log_weight = self.order, self.uniform_log_prob(rows, 1, depth, length)
        followers.append((k, 0, self.sizes[0], log_weight))
        return followers[::-1]
