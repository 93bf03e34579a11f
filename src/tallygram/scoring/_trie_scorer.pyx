"""Scoring. A context is the rows of the n-grams that end at one word, shortest first, and their number.

Every n-gram's suffix is a row too, so where one order finds nothing no higher order can.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport INFINITY, log10
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from tallygram.runtime.native cimport BOUNDS_CHECKS
from tallygram.text.word_table cimport NO_WORD, UNLISTED, Framing, WordTable
from tallygram.ngrams.search cimport (
    MAX_PROBES, NO_ROW, Column, Level, Probe, aim, found_row, log_at, prefetch_cell, run_probes, set_column, set_level
)

import numpy as np

from tallygram.runtime.errors import UsageError

HAS_BOUNDS_CHECKS = BOUNDS_CHECKS

cdef enum:
    MAX_ORDER = 63
    WINDOW = MAX_PROBES  # words scored side by side
    INLINE_ROWS = 5
    SHORT_SENTENCE = 8192  # bytes; a longer one is scored in blocks, between which Ctrl-C can act
    SHORT_IDS = (SHORT_SENTENCE >> 1) + 3


@cython.final
@cython.freelist(64)
cdef class State:
    """What a model remembers of a history. Immutable and hashable; equal states have equal futures."""

    cdef int64_t* rows
    cdef int64_t inline_rows[INLINE_ROWS]
    cdef uint64_t model_tag
    cdef int depth
    cdef int length  # of the history, up to order - 1; 0 where the rule for unseen histories ignores it

    def __init__(self):
        raise TypeError("a State comes from model.start() or model.advance()")

    def __dealloc__(self):
        if self.depth > INLINE_ROWS:
            PyMem_Free(self.rows)

    cdef inline int64_t longest(self) noexcept:
        return self.rows[self.depth - 1] if self.depth else NO_ROW

    def __eq__(self, other):
        if not isinstance(other, State):
            return NotImplemented
        cdef State that = other
        return (
            self.depth == that.depth and self.longest() == that.longest() and self.length == that.length
            and self.model_tag == that.model_tag
        )

    @property
    def _is_empty(self):
        return self.depth == 0 and self.length == 0

    def __hash__(self):
        return <Py_hash_t>((self.longest() + 1) * 67 + self.depth)

    def __reduce__(self):
        return restore_state, (self.model_tag, [self.rows[i] for i in range(self.depth)], self.length)

    def __repr__(self):
        return f"<State of {self.depth} words>"


cdef State new_state(uint64_t model_tag, const int64_t* rows, int depth, int length):
    cdef State state = State.__new__(State)
    state.rows = state.inline_rows
    if depth > INLINE_ROWS:
        state.rows = <int64_t*>PyMem_Malloc(depth * sizeof(int64_t))
        if state.rows == NULL:
            raise MemoryError
    state.model_tag, state.depth, state.length = model_tag, depth, length
    for i in range(depth):
        state.rows[i] = rows[i]
    return state


def restore_state(uint64_t model_tag, list rows, int length):
    cdef int64_t copy[MAX_ORDER]
    for i, row in enumerate(rows[:MAX_ORDER]):
        copy[i] = row
    return new_state(model_tag, copy, min(len(rows), MAX_ORDER), max(0, length))


@cython.auto_pickle(False)
cdef class Scorer:
    """The compiled base of Model, which supplies `_sentence_bytes`, `_word_bytes` and `_content_hash`.

    `score` and `advance` live here because a Python frame would cost as much as their work.
    """

    cdef Level levels[MAX_ORDER + 1]  # from 1; the one after the top order is empty, and only prefetched
    cdef Column log_probs[MAX_ORDER]
    cdef Column log_backoffs[MAX_ORDER]
    cdef int top
    cdef bint is_plain
    cdef int longest_length  # order - 1, or 0 for a plain back-off model, which need not track it
    cdef bint is_uniform
    cdef float log_unseen  # the weight of a history that was never seen
    cdef double log_uniform
    cdef double log_share  # of the probability of <unk>, that one word outside the vocabulary gets
    cdef uint64_t tag  # marks this model's states; 0 until the first one is needed
    cdef Framing framing
    cdef WordTable table
    cdef object columns  # owns all the memory that the pointers reach

    def __init__(self, columns, WordTable table, bint is_plain):
        if self.top:
            raise TypeError("a model is immutable")
        trie, vocabulary = columns.trie, columns.vocabulary
        if not 1 <= trie.order <= MAX_ORDER or trie.sizes[0] != len(vocabulary):
            raise ValueError("the trie does not fit the vocabulary")
        self.columns, self.table, self.is_plain = columns, table, is_plain
        for k, log_probs in enumerate(columns.log_probs):
            set_column(&self.log_probs[k], log_probs, "f4")
        for k, log_backoffs in enumerate(columns.log_backoffs):
            set_column(&self.log_backoffs[k], log_backoffs, "f4")
            set_level(&self.levels[k + 1], trie.words[k + 1], trie.children[k], columns.indexes[k], len(vocabulary))
        self.longest_length = 0 if columns.unseen.kind == "back off" else trie.order - 1
        self.is_uniform = columns.unseen.is_uniform
        self.log_unseen = log10(columns.unseen.factor)
        if self.is_uniform:
            self.log_uniform = -log10(np.count_nonzero(columns.log_probs[0][:] > -np.inf))
        self.log_share = -log10(columns.unknown_words)
        self.framing = Framing(
            vocabulary.start_id, vocabulary.end_id, vocabulary.unknown_id, UNLISTED, False, True, True, True, 0, 0
        )
        self.top = trie.order

    cdef inline double log_prob(
        self, const int64_t* before, int before_depth, int length, const int64_t* rows, int depth
    ) noexcept nogil:
        """The longest match, plus the back-off weight of each history too long to have matched."""
        cdef int k
        cdef double total = log_at(&self.log_probs[depth - 1], rows[depth - 1])
        if self.is_uniform and depth <= length and total > -INFINITY:
            return self.log_uniform_share(before, before_depth, length)
        for k in range(depth - 1, min(before_depth, self.top - 1)):
            total += log_at(&self.log_backoffs[k], before[k])
        if length > before_depth:
            total += <double>self.log_unseen * (length - before_depth)
        return total

    cdef inline double log_uniform_share(self, const int64_t* rows, int depth, int length) noexcept nogil:
        """Under the uniform rule, what a word gets that does not follow the whole history."""
        if depth < length:
            return self.log_uniform
        return self.log_uniform + log_at(&self.log_backoffs[length - 1], rows[length - 1])

    cdef double score_ids(
        self, const int32_t* ids, Py_ssize_t size, double* log_probs, uint8_t* orders
    ) noexcept nogil:
        """Sum the words' log probabilities, and store them and the orders matched unless those are NULL.

        <s> and NO_WORD start a sentence and count as 0. Goes order by order over a window of words.
        """
        cdef int64_t rows[(WINDOW + 1) * MAX_ORDER]  # the contexts: the last window's last, then this one's
        cdef int depths[WINDOW + 1]
        cdef int matched[WINDOW]
        cdef Probe probes[WINDOW]
        cdef const Level* level
        cdef int top = self.top, count, i, j, k, matched_count, probe_count, length = 0
        cdef int32_t word, start_id = self.framing.start_id
        cdef int64_t row
        cdef double total = 0, value
        depths[0] = 0
        while size:
            count, matched_count = min(size, WINDOW), 0
            for i in range(1, count + 1):
                word = self.framing.unknown_id if ids[i - 1] == UNLISTED else ids[i - 1]
                rows[i * top], depths[i] = word, word != NO_WORD
                matched[matched_count] = i
                matched_count += word != NO_WORD and word != start_id
                prefetch_cell(&self.log_probs[0], word)
                prefetch_cell(&self.levels[1].starts, word + 1)
            for k in range(1, top):
                level, probe_count = &self.levels[k], 0
                for j in range(matched_count):
                    i = matched[j]
                    probes[probe_count].word, probes[probe_count].label = rows[i * top], i
                    if depths[i - 1] >= k:
                        probe_count += aim(probes + probe_count, level, rows[(i - 1) * top + k - 1])
                run_probes(probes, probe_count)
                matched_count = 0
                for j in range(probe_count):
                    row, i = found_row(probes + j), probes[j].label
                    rows[i * top + k] = row
                    depths[i] += row != NO_ROW
                    matched[matched_count] = i
                    matched_count += row != NO_ROW
                    prefetch_cell(&level[1].starts, row + 1)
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

    def _score_ids(self, const int32_t[::1] ids):
        """Each word's log probability and the order that it matched, for ids from the model's own table."""
        log_probs, orders = np.empty(ids.shape[0]), np.empty(ids.shape[0], np.uint8)
        cdef double[::1] log_prob_view = log_probs
        cdef uint8_t[::1] order_view = orders
        if ids.shape[0]:
            with nogil:
                self.score_ids(&ids[0], ids.shape[0], &log_prob_view[0], &order_view[0])
        return log_probs, orders

    def score(self, sentence, bos=True, bint eos=True):
        """The log10 probability of a string or a list of tokens, with <s> and </s> unless told otherwise."""
        cdef int32_t ids[SHORT_IDS]
        cdef const char* text = NULL
        cdef Py_ssize_t size = 0
        cdef bint listed = False
        cdef Framing framing = self.framing
        if isinstance(bos, (list, tuple, str)):
            raise UsageError("score takes a whole sentence; for one word after others, use prob(word, after=...)")
        if self.is_plain and isinstance(sentence, str):
            text = plain_text(sentence, &size)
        if text == NULL:
            data, listed = self._sentence_bytes(sentence)
            text, size = <bytes?>data, len(data) - 1  # without its line end
        if size > SHORT_SENTENCE:
            return float(self.score_batch([sentence], bos=bos, eos=eos)[0])
        framing.bos, framing.eos = bos, eos
        size = self.table.encode_line(
            <const uint8_t*>text, <const uint8_t*>text + size, <const uint8_t*>text + size, listed, &framing, ids
        )
        return self.score_ids(ids, size, NULL, NULL)

    cdef State shortest_state(self, const int64_t* rows, int depth, int length):
        """Forget the first word for as long as the history has no followers and the weight of an unseen one."""
        cdef Probe probe
        depth = min(depth, self.top - 1)
        while depth and not aim(&probe, &self.levels[depth], rows[depth - 1]):
            if log_at(&self.log_backoffs[depth - 1], rows[depth - 1]) != self.log_unseen:
                break
            depth -= 1
        return new_state(self.tag, rows, depth, min(length, self.longest_length))

    def start(self, bint bos=True):
        """The state at the start of a sentence or, with `bos=False`, that of an empty history."""
        cdef int64_t row = self.framing.start_id
        self.require_tag()
        return self.shortest_state(&row, bos, bos)

    cdef inline int require_tag(self) except -1:
        if not self.tag:
            self.tag = self._content_hash() & (2**64 - 1) | 1
        return 0

    cdef inline int check_state(self, State state) except -1:
        self.require_tag()
        cdef bint fits = state.model_tag == self.tag and state.depth < self.top and state.length <= self.longest_length
        cdef int k
        for k in range(state.depth):
            fits = fits and 0 <= state.rows[k] < self.log_probs[k].rows.size
        if not fits:
            raise UsageError("this state comes from another model")
        return 0

    def _context(self, State state not None):
        """Where the next word's probabilities lie, as `prediction.Context` describes."""
        cdef Probe probe
        cdef int k
        cdef double log_weight = 0
        self.check_state(state)
        if state.length > state.depth:
            log_weight = <double>self.log_unseen * (state.length - state.depth)
        context = []
        for k in range(state.depth, 0, -1):
            if aim(&probe, &self.levels[k], state.rows[k - 1]) and (k == state.length or not self.is_uniform):
                context.append((k, probe.row, probe.row + probe.span, log_weight))
            log_weight += log_at(&self.log_backoffs[k - 1], state.rows[k - 1])
        k = 0
        if self.is_uniform and state.length:
            k, log_weight = self.top, self.log_uniform_share(state.rows, state.depth, state.length)
        context.append((k, 0, self.log_probs[0].rows.size, log_weight))
        return context[::-1]

    def advance(self, State state not None, word):
        """The log10 probability of one token after `state`, and the next state. End a sentence with "</s>"."""
        cdef int depth
        return self.step(state, word, &depth)

    def _order_matched(self, State state not None, word):
        cdef int depth
        self.step(state, word, &depth)
        return depth

    cdef inline tuple step(self, State state, word, int* matched):
        cdef int64_t rows[MAX_ORDER]
        cdef Probe probes[MAX_ORDER]
        cdef const char* text = NULL
        cdef Py_ssize_t size = 0
        cdef int k, depth = 1, count = 0
        cdef int32_t word_id
        self.check_state(state)
        while count < state.depth and aim(probes + count, &self.levels[count + 1], state.rows[count]):
            count += 1

        if self.is_plain and isinstance(word, str):
            text = plain_text(word, &size)
        if text == NULL:
            data = self._word_bytes(word)
            text, size = <bytes?>data, len(data)
        word_id = self.table.find(<const uint8_t*>text, size)
        matched[0] = 1
        if word_id == self.framing.start_id:
            return -INFINITY, self.start()
        cdef double log_share = self.log_share if word_id == NO_WORD else 0
        if word_id == NO_WORD or word_id == self.table.unknown_alias:
            word_id = self.framing.unknown_id
        rows[0] = word_id
        prefetch_cell(&self.log_probs[0], word_id)
        for k in range(count):
            probes[k].word = word_id
        run_probes(probes, count)
        while depth <= count:
            rows[depth] = found_row(probes + depth - 1)
            if rows[depth] == NO_ROW:
                break
            depth += 1
        for k in range(depth):
            prefetch_cell(&self.levels[k + 1].starts, rows[k] + 1)
        matched[0] = depth
        following = self.shortest_state(rows, depth, state.length + 1)
        return self.log_prob(state.rows, state.depth, state.length, rows, depth) + log_share, following


cdef inline const char* plain_text(text, Py_ssize_t* size) except? NULL:
    """The string's own UTF-8; NULL where it has none, or may start with a byte-order mark."""
    cdef const char* data
    try:
        data = PyUnicode_AsUTF8AndSize(text, size)
    except UnicodeEncodeError:
        return NULL
    if <uint8_t>data[0] == 0xEF:
        return NULL
    return data
