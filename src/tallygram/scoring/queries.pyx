"""The queries that go from text straight to a scorer, compiled because a Python frame would cost as much as they do."""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize

from tallygram.text.word_table cimport NO_WORD, UNLISTED

from collections.abc import Iterator

from tallygram.runtime.errors import UsageError


@cython.auto_pickle(False)
cdef class Queries:
    """The base of Model, which supplies `score_batch`, `_sentence_bytes` and `_word_bytes` for the slower cases."""

    def __init__(self, Scorer scorer not None, WordTable word_table not None, bint is_plain):
        """`is_plain` says that the tokeniser only splits at white space."""
        if self.scorer is not None:
            raise TypeError("a model is immutable")
        self.scorer, self.word_table, self.is_plain = scorer, word_table, is_plain
        self.framing = Framing(
            scorer.start_id, scorer.vocabulary.end_id, scorer.unknown_id, UNLISTED, False, True, True, True, 0, 0, False
        )

    def _use_table(self, WordTable word_table not None):
        """For a subclass whose scorer has learnt words."""
        self.word_table = word_table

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
        if not isinstance(sentence, (str, list)) and isinstance(sentence, Iterator):
            sentence = list(sentence)  # a long one is read twice
        cdef Py_ssize_t size = self.encode(sentence, bos, eos, ids)
        if size == TOO_LONG:
            return float(self.score_batch([sentence], bos=bos, eos=eos)[0])
        return self.scorer.score_run(ids, size, NULL, NULL)

    cdef Py_ssize_t encode(self, sentence, bint bos, bint eos, int32_t* ids) except -1:
        """Write the ids that `score_run` takes, at most SHORT_IDS of them, and return their number or TOO_LONG."""
        cdef const char* text = NULL
        cdef Py_ssize_t size = 0
        cdef bint listed = False
        if self.is_plain and isinstance(sentence, str):
            text = plain_text(sentence, &size)
        if text == NULL:
            data, listed = self._sentence_bytes(sentence)
            text, size = <bytes?>data, len(data) - 1  # without its line end
        return self.encode_bytes(<const uint8_t*>text, size, listed, bos, eos, ids)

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
        cdef int32_t word = self.word_table.find(text, size)
        if word == NO_WORD:
            return UNLISTED
        return self.framing.unknown_id if word == self.word_table.unknown_alias else word

    cdef State step(self, State state, int32_t word, Step* step):
        self.scorer.check_state(state)
        cdef State next_state = self.scorer.new_state()
        step[0] = self.scorer.step(state.cells, word, next_state.cells)
        return next_state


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
