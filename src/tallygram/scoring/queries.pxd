# The C-level fields and methods of `Queries`, which the kernels of the kenlm module use too.

from libc.stdint cimport int32_t, uint8_t

from tallygram.scoring.scorer cimport Scorer, State, Step
from tallygram.text.tokenizing.piece_words cimport PieceWords
from tallygram.text.words.word_table cimport Framing, WordTable

cdef enum:
    SHORT_SENTENCE = 8192  # In bytes. A longer sentence is scored in blocks, between which Ctrl-C can act.
    SHORT_IDS = (SHORT_SENTENCE >> 1) + 3  # A token takes two bytes with its space, and there are two markers.
    TOO_LONG = -2  # What the methods that encode return for a sentence that is not short.

ctypedef struct SentenceBytes:
    const uint8_t* data
    Py_ssize_t size
    bint listed  # Whether the tokens came as a list, and so are separated by LIST_BYTES instead of white space.


cdef class Queries:
    cdef Scorer scorer
    cdef WordTable word_table  # Maps a token's UTF-8 to its id.
    cdef bint is_plain  # Whether the tokeniser only splits at white space.
    cdef bint expects_pieces  # Whether text must come already split into subwords.
    cdef object line_of  # `LineMaker.line`, which tokenises one sentence.
    cdef PieceWords piece_words  # None unless the tokeniser gives subwords.
    cdef Framing framing  # The ids of the special words, and the default rules for sentence markers.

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
