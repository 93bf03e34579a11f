from tallygram.scoring.scorer cimport Scorer, State, Step
from tallygram.text.word_table cimport Framing, WordTable


cdef class Queries:
    cdef readonly Scorer scorer
    cdef readonly WordTable word_table  # from a token's UTF-8 to its id
    cdef bint is_plain
    cdef Framing framing

    cdef State step(self, State state, word, Step* step)
