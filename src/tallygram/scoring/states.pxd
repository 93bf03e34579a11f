cimport cython
from libc.stdint cimport int64_t, uint64_t

from tallygram.scoring.scorer cimport Scorer, State


@cython.final
cdef class States:
    cdef Scorer scorer  # which is known to accept them all; None after unpickling
    cdef uint64_t model_tag
    cdef int state_size
    cdef Py_ssize_t count
    cdef int64_t* cells  # the states, end to end
    cdef bytes memory  # holds the cells

    cdef State state_at(self, Py_ssize_t place)


cdef States new_states(Scorer scorer, Py_ssize_t count)
cdef States states_of(Scorer scorer, states)
