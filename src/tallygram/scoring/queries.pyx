"""The queries that go from text straight to a scorer, compiled because a Python frame would cost as much as they do."""

cimport cython
from cpython.list cimport PyList_Append
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.string cimport memcpy

from tallygram.scoring.scorer cimport SIDE_BY_SIDE
from tallygram.scoring.states cimport States, new_states, states_of
from tallygram.text.tokenizing.piece_words cimport NOT_PIECES
from tallygram.text.words.word_table cimport (
    LIST_BYTES, NO_WORD, SPLIT_EDGES, SPLIT_TOKENS, UNLISTED, WHITE_SPACE, split
)

from collections.abc import Iterator

import numpy as np

from tallygram.runtime.errors import UsageError
from tallygram.scoring.scored import TokenScore, TokenScores
from tallygram.text.tokenizing.piece_check import require_pieces

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* item)
    bint PyUnicode_IS_COMPACT_ASCII(text)
    object PyType_GenericAlloc(PyTypeObject* kind, Py_ssize_t items)

cdef enum:
    COPY_BYTES = 24


@cython.auto_pickle(False)
cdef class Queries:
    """The base of Model, which supplies `score_batch` and the private methods for the slower cases."""

    def __init__(self, Scorer scorer not None, WordTable word_table not None, tokenizer):
        if self.scorer is not None:
            raise TypeError("a model is immutable")
        self.scorer, self.word_table, self.is_plain = scorer, word_table, tokenizer.is_plain
        self.line_of, self.expects_pieces = tokenizer.lines.line, tokenizer.expects_pieces
        self.piece_words = PieceWords(word_table, tokenizer.lines.pieces) if tokenizer.source else None
        self.framing = Framing(
            scorer.start_id, scorer.vocabulary.end_id, scorer.unknown_id, UNLISTED, False, True, True, True, 0, 0, False
        )

    def _use_table(self, WordTable word_table not None):
        """For a subclass whose scorer has learnt words."""
        self.word_table = word_table
        if self.piece_words is not None:
            self.piece_words = PieceWords(word_table, self.piece_words.pieces_of)

    def score(self, sentence, bos=True, bint eos=True):
        """The log10 probability of one sentence.

        Args:
            sentence: A string, or a list of its tokens.
            bos: Whether to start it with `<s>`.
            eos: Whether to end it with `</s>`, and count that too.
        """
        cdef int32_t ids[SHORT_IDS]
        if isinstance(bos, (list, tuple, str)):
            raise UsageError("score takes a whole sentence; for one word after others, use prob(word, after=...)")
        sentence = rereadable(sentence)
        cdef Py_ssize_t size = self.encode(sentence, bos, eos, ids)
        if size == TOO_LONG:
            return float(self.score_batch([sentence], bos=bos, eos=eos)[0])
        return self.scorer.score_run(ids, size, NULL, NULL)

    def score_tokens(self, sentence, bint bos=True, bint eos=True):
        """Each token's text, log probability, order matched, and whether it is unknown. Takes what `score` takes."""
        cdef int32_t ids[SHORT_IDS]
        cdef double log_probs[SHORT_IDS]
        cdef uint8_t orders[SHORT_IDS]
        cdef list texts = []
        sentence = rereadable(sentence)
        cdef Py_ssize_t i, first = 0, size = self.encode(sentence, bos, eos, ids, texts)
        if size == TOO_LONG:
            return self._scored_tokens(sentence, bos, eos)
        self.scorer.score_run(ids, size, log_probs, orders)
        texts.append("</s>")
        while texts[first] == "<s>":
            first += 1
        scores = TokenScores()
        for i in range(1, size):
            is_unknown = ids[i] == UNLISTED or ids[i] == self.framing.unknown_id
            PyList_Append(scores, new_token_score(texts[first + i - 1], log_probs[i], orders[i], is_unknown))
        return scores

    cdef object text_of(self, sentence, SentenceBytes* text):
        """Point at the sentence's tokens, ready for a word table. Returns what owns those bytes."""
        text.listed = False
        if self.is_plain and isinstance(sentence, str):
            text.data = <const uint8_t*>plain_text(sentence, &text.size)
            if text.data != NULL:
                return sentence
        # Where a list's first token has a space, it may be a list of sentences, which the slower way warns of.
        is_odd = type(sentence) is list and sentence and isinstance(sentence[0], str) and " " in <str>sentence[0]
        data, text.listed = (not is_odd and self.line_of(sentence)) or self._sentence_bytes(sentence)
        text.data, text.size = <bytes?>data, len(data)
        return data

    cdef Py_ssize_t encode(self, sentence, bint bos, bint eos, int32_t* ids, list texts=None) except -1:
        """Write the ids that `score_run` takes, at most SHORT_IDS of them, and return their number or TOO_LONG.

        `texts` is an empty list, which gets each token's spelling.
        """
        cdef SentenceBytes text
        cdef Framing framing
        cdef Py_ssize_t size
        if self.piece_words is not None:
            if isinstance(sentence, str) and len(<str>sentence) > SHORT_SENTENCE:
                return TOO_LONG
            framing = self.framing
            framing.bos, framing.eos = bos, eos
            size = self.piece_words.encode(sentence, framing, ids, SHORT_IDS, texts)
            if size != NOT_PIECES:
                return size
        _owner = self.text_of(sentence, &text)  # keeps the bytes alive
        if self.expects_pieces and not text.listed:
            require_pieces((<const char*>text.data)[: text.size], self.scorer.vocabulary)
        size = self.encode_bytes(text.data, text.size, text.listed, bos, eos, ids)
        if texts is not None and size != TOO_LONG:
            add_tokens(&text, texts)
        return size

    cdef Py_ssize_t encode_bytes(
        self, const uint8_t* text, Py_ssize_t size, bint listed, bint bos, bint eos, int32_t* ids
    ) except -1:
        cdef Framing framing = self.framing
        if size > SHORT_SENTENCE:
            return TOO_LONG
        framing.bos, framing.eos = bos, eos
        return self.word_table.encode_line(text, text + size, text + size, listed, &framing, ids)

    def start(self, bint bos=True):
        """The state at the start of a sentence or, with `bos=False`, that of an empty history."""
        cdef State state = self.scorer.new_state()
        self.scorer.start(bos, state.cells)
        return state

    def advance(self, State state not None, word):
        """The log10 probability of one token after `state`, and the next state. End a sentence with "</s>"."""
        cdef Step step
        next_state = self.step(state, self.word_id(word), &step)
        return step.log_prob, next_state

    def _advance_by_id(self, State state not None, int32_t word):
        """Only the next state, for a word's id in the vocabulary."""
        cdef Step step
        return self.step(state, word, &step)

    def advance_batch(self, states, words):
        """`advance` for many states at once, each by its own token. That is several times quicker.

        Returns the log10 probabilities as a NumPy array, and the next states as `States`, which it takes quickest.
        """
        cdef States before = states_of(self.scorer, states), after = new_states(self.scorer, before.count)
        cdef list tokens = words if type(words) is list else list(words)
        cdef Py_ssize_t first, at, batch, count = before.count, size = self.scorer.state_size
        cdef int32_t ids[SIDE_BY_SIDE]
        if len(tokens) != count or isinstance(words, str):
            raise UsageError(f"advance_batch takes a list with one token for each of the {count} states")
        out = np.empty(count)
        cdef double[::1] log_probs = out
        for first in range(0, count, <int>SIDE_BY_SIDE):
            batch = min(count - first, SIDE_BY_SIDE)
            self.word_ids(tokens, first, batch, ids)
            at = first * size
            self.scorer.step_each(batch, before.cells + at, ids, after.cells + at, &log_probs[first])
        return out, after

    cdef int word_ids(self, list words, Py_ssize_t first, int count, int32_t* ids) except -1:
        """`word_id` for up to SIDE_BY_SIDE words, whose look-ups overlap. Each is copied, as those read past it."""
        cdef uint8_t copies[SIDE_BY_SIDE * COPY_BYTES + COPY_BYTES]
        cdef const uint8_t* edges[2 * SIDE_BY_SIDE]
        cdef int32_t found[SIDE_BY_SIDE]
        cdef int places[SIDE_BY_SIDE]
        cdef const char* text
        cdef uint8_t* end = copies
        cdef Py_ssize_t size = 0
        cdef int i, copied = 0
        for i in range(count):
            with cython.boundscheck(True):  # `word_id` may let another thread shorten the list
                word = words[first + i]
            text = plain_text(word, &size) if self.is_plain and isinstance(word, str) else NULL
            if text == NULL or not 0 < size <= COPY_BYTES:
                ids[i] = self.word_id(word)
                continue
            end += COPY_BYTES
            if PyUnicode_IS_COMPACT_ASCII(word):  # its header comes just before, so the copy can have a fixed size
                memcpy(end - COPY_BYTES, text + size - COPY_BYTES, COPY_BYTES)
            else:
                memcpy(end - size, text, size)
            edges[2 * copied], edges[2 * copied + 1], places[copied] = end - size, end, i
            copied += 1
        self.word_table.look_up(edges, copied, copies + sizeof(copies), False, found)
        for i in range(copied):
            ids[places[i]] = self.as_scored(found[i])
        return 0

    cdef int32_t word_id(self, word) except -1:
        cdef const char* text = NULL
        cdef Py_ssize_t size = 0
        if self.is_plain and isinstance(word, str):
            text = plain_text(word, &size)
        if text == NULL:
            data = self._word_bytes(word)
            text, size = <bytes?>data, len(data)
        return self.id_of_bytes(<const uint8_t*>text, size)

    cdef int32_t id_of_bytes(self, const uint8_t* text, Py_ssize_t size) noexcept:
        return self.as_scored(self.word_table.find(text, size))

    cdef inline int32_t as_scored(self, int32_t word) noexcept:
        if word == NO_WORD:
            return UNLISTED
        return self.framing.unknown_id if word == self.word_table.unknown_alias else word

    cdef State step(self, State state, int32_t word, Step* step):
        self.scorer.check_state(state)
        cdef State next_state = self.scorer.new_state()
        step[0] = self.scorer.step(state.cells, word, next_state.cells)
        return next_state


cdef inline object rereadable(sentence):
    """A long sentence is read twice."""
    return list(sentence) if not isinstance(sentence, (str, list)) and isinstance(sentence, Iterator) else sentence


cdef int add_tokens(const SentenceBytes* text, list texts) except -1:
    cdef const uint8_t* edges[SPLIT_EDGES]
    cdef const uint8_t* at = text.data
    cdef const uint8_t* end = at + text.size
    cdef int i, count = SPLIT_TOKENS
    while count == SPLIT_TOKENS:
        count = split(at, end, end, LIST_BYTES if text.listed else WHITE_SPACE, edges)
        for i in range(count):
            at = edges[2 * i + 1]
            texts.append(PyUnicode_DecodeUTF8(<const char*>edges[2 * i], at - edges[2 * i], "replace"))
    return 0


cdef object new_token_score(text, log_prob, order, is_unknown):
    """A named tuple's own constructor is Python. And its items hold no references, so the collector need not see it."""
    score = PyType_GenericAlloc(<PyTypeObject*>TokenScore, 4)
    set_item(score, 0, text)
    set_item(score, 1, log_prob)
    set_item(score, 2, order)
    set_item(score, 3, is_unknown)
    PyObject_GC_UnTrack(<void*>score)
    return score


cdef inline void set_item(items, Py_ssize_t place, item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(items, place, item)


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
