from libc.stdint cimport int32_t, uint8_t

from tallygram.scoring.scorer cimport Scorer, State, Step
from tallygram.text.tokenizing.piece_words cimport PieceWords
from tallygram.text.words.word_table cimport Framing, WordTable

cdef enum:
    SHORT_SENTENCE = 8192  # bytes; a longer one is scored in blocks, between which Ctrl-C can act
    SHORT_IDS = (SHORT_SENTENCE >> 1) + 3
    TOO_LONG = -2

ctypedef struct SentenceBytes:
    const uint8_t* data
    Py_ssize_t size
    bint listed  # whether the tokens are parted as those of a list, and not by white space


cdef class Queries:
    cdef Scorer scorer
    cdef WordTable word_table  # from a token's UTF-8 to its id
    cdef bint is_plain  # whether the tokeniser only splits at white space
    cdef bint expects_pieces  # whether plain text is refused, as `Tokenizer.expects_pieces` says
    cdef object line_of  # `LineMaker.line`
    cdef PieceWords piece_words  # None unless the tokeniser gives subwords
    cdef Framing framing

    cdef object text_of(self, sentence, SentenceBytes* text)
    cdef Py_ssize_t encode(self, sentence, bint bos, bint eos, int32_t* ids, list texts=*) except -1
    cdef Py_ssize_t encode_bytes(
        self, const uint8_t* text, Py_ssize_t size, bint listed, bint bos, bint eos, int32_t* ids
    ) except -1
    cdef int word_ids(self, list words, Py_ssize_t first, int count, int32_t* ids) except -1
    cdef inline int32_t as_scored(self, int32_t word) noexcept
    cdef int32_t word_id(self, word) except -1
    cdef int32_t id_of_bytes(self, const uint8_t* text, Py_ssize_t size) noexcept
    cdef State step(self, State state, int32_t word, Step* step)
