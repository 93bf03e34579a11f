cimport cython
from libc.stdint cimport int64_t

from tallygram.scoring.scorer cimport Scorer


@cython.final
cdef class States:
    cdef Scorer scorer  # which accepts each of them
    cdef Py_ssize_t count
    cdef int64_t* cells  # the states, end to end
    cdef bytes memory  # holds the cells


cdef States new_states(Scorer scorer, Py_ssize_t count)
cdef States states_of(Scorer scorer, states)
