cimport cython
from libc.stdint cimport int32_t

from tallygram.text.words.word_table cimport Framing, WordTable

cdef enum:
    NOT_PIECES = -3


@cython.final
cdef class PieceWords:
    cdef WordTable table
    cdef object pieces_of  # `LineMaker.pieces`
    # For each piece, 1 more than its word's id, or 0. Text and ids may spell it differently, so each has a row.
    cdef int32_t[:, ::1] known

    cdef Py_ssize_t encode(self, sentence, Framing framing, int32_t* ids, Py_ssize_t room, list texts) except -1
