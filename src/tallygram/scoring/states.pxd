# The C-level fields of `States`, and the functions with which queries.pyx makes them.

cimport cython
from libc.stdint cimport int64_t, uint64_t

from tallygram.scoring.scorer cimport Scorer, State


@cython.final
cdef class States:
    cdef Scorer scorer  # The scorer that is known to accept all these states. None after unpickling.
    cdef uint64_t model_tag
    cdef int state_size
    cdef Py_ssize_t count
    cdef int64_t* cells  # The states, end to end.
    cdef bytes memory  # Owns the memory that `cells` points to.

    cdef State state_at(self, Py_ssize_t index)


cdef States new_states(Scorer scorer, Py_ssize_t count)
cdef States states_of(Scorer scorer, states)
