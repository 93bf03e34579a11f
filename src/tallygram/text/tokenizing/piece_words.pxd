# The declarations of piece_words.pyx.

cimport cython
from libc.stdint cimport int32_t

from tallygram.text.words.word_table cimport Framing, WordTable

cdef enum:
    NOT_PIECES = -3  # what `encode` returns for a sentence that must take the general path


@cython.final
cdef class PieceWords:
    cdef WordTable table
    cdef object pieces_of  # the method `LineMaker.pieces` of the model's tokeniser
    # A cache that holds each piece's word id plus 1, or 0 if no id has been found yet. Row 0 is for sentences given as
    # text, and row 1 for sentences given as ids, because the two may spell the unknown piece differently.
    cdef int32_t[:, ::1] known

    cdef Py_ssize_t encode(self, sentence, Framing framing, int32_t* ids, Py_ssize_t room, list texts) except -1
