"""The queries that go from text straight to a scorer, compiled because a Python frame would cost as much as they do."""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, uint8_t

from tallygram.text.word_table cimport NO_WORD, UNLISTED

from tallygram.runtime.errors import UsageError

cdef enum:
    SHORT_SENTENCE = 8192  # bytes; a longer one is scored in blocks, between which Ctrl-C can act
    SHORT_IDS = (SHORT_SENTENCE >> 1) + 3


@cython.auto_pickle(False)
cdef class Queries:
    """The base of Model, which supplies `score_batch`, and for any but plain text `_sentence_bytes` and `_word_bytes`."""

    def __init__(self, Scorer scorer not None, WordTable word_table not None, bint is_plain):
        """`is_plain` says that the tokeniser only splits at white space."""
        if self.scorer is not None:
            raise TypeError("a model is immutable")
        self.scorer, self.word_table, self.is_plain = scorer, word_table, is_plain
        self.framing = Framing(
            scorer.start_id, scorer.vocabulary.end_id, scorer.unknown_id, UNLISTED, False, True, True, True, 0, 0
        )

    def score(self, sentence, bos=True, bint eos=True):
        """The log10 probability of one sentence.

        Args:
            sentence: A string, or a list of its tokens.
            bos: Whether to start it with `<s>`.
            eos: Whether to end it with `</s>`, and count that too.
        """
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
        size = self.word_table.encode_line(
            <const uint8_t*>text, <const uint8_t*>text + size, <const uint8_t*>text + size, listed, &framing, ids
        )
        return self.scorer.score_run(ids, size, NULL, NULL)

    def start(self, bint bos=True):
        """The state at the start of a sentence or, with `bos=False`, that of an empty history."""
        cdef State state = self.scorer.new_state()
        self.scorer.start(bos, state.cells)
        return state

    def advance(self, State state not None, word):
        """The log10 probability of one token after `state`, and the next state. End a sentence with "</s>"."""
        cdef Step step
        next_state = self.step(state, word, &step)
        return step.log_prob, next_state

    cdef State step(self, State state, word, Step* step):
        cdef const char* text = NULL
        cdef Py_ssize_t size = 0
        self.scorer.check_state(state)
        if self.is_plain and isinstance(word, str):
            text = plain_text(word, &size)
        if text == NULL:
            data = self._word_bytes(word)
            text, size = <bytes?>data, len(data)
        cdef int32_t word_id = self.word_table.find(<const uint8_t*>text, size)
        if word_id == NO_WORD:
            word_id = UNLISTED
        elif word_id == self.word_table.unknown_alias:
            word_id = self.framing.unknown_id
        cdef State next_state = self.scorer.new_state()
        step[0] = self.scorer.step(state.cells, word_id, next_state.cells)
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
