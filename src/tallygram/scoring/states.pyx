"""Many states in one object, since an object for each would cost half as much as advancing them does."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.number cimport PyIndex_Check
from libc.string cimport memcpy

from tallygram.scoring.scorer cimport State

import numpy as np

from tallygram.runtime.errors import UsageError


@cython.final
@cython.no_gc
cdef class States:
    """An immutable sequence of states. Index it as a NumPy array: `states[[2, 0, 0]]` gives those three."""

    def __init__(self):
        raise TypeError("States come from model.advance_batch()")

    def __len__(self):
        return self.count

    def __getitem__(self, chosen):
        cdef Py_ssize_t i, size = self.scorer.state_size
        if PyIndex_Check(chosen) and not getattr(chosen, "ndim", 0):
            i = chosen
            if not -self.count <= i < self.count:
                raise IndexError(f"there are {self.count} states, so none is at {i}")
            return self.scorer.state_of(self.cells + (i + self.count if i < 0 else i) * size)
        cdef const Py_ssize_t[:] places = np.arange(self.count, dtype=np.intp)[chosen].reshape(-1)
        cdef States states = new_states(self.scorer, places.shape[0])
        for i in range(states.count):
            memcpy(states.cells + i * size, self.cells + places[i] * size, size * sizeof(int64_t))
        return states

    def __iter__(self):
        cdef Py_ssize_t i, size = self.scorer.state_size
        return iter([self.scorer.state_of(self.cells + i * size) for i in range(self.count)])

    def __eq__(self, other):
        return list(self) == list(other) if isinstance(other, (States, list)) else NotImplemented

    def __reduce__(self):
        """As a list, whose states are checked when they are used."""
        return list, (list(self),)

    def __repr__(self):
        return f"<{self.count} States>"


cdef States new_states(Scorer scorer, Py_ssize_t count):
    """With cells that are still to be written."""
    cdef States states = States.__new__(States)
    states.memory = PyBytes_FromStringAndSize(NULL, count * scorer.state_size * sizeof(int64_t))
    states.scorer, states.count, states.cells = scorer, count, <int64_t*><char*>states.memory
    return states


cdef States states_of(Scorer scorer, states):
    """From any iterable of this scorer's states."""
    if type(states) is States and (<States>states).scorer is scorer:
        return states
    cdef list each = list(states)
    cdef States joined = new_states(scorer, len(each))
    cdef Py_ssize_t i, k, size = scorer.state_size
    for i, state in enumerate(each):
        if type(state) is not State:
            raise UsageError(f"a state comes from start or advance, unlike {state!r:.60}")
        scorer.check_state(<State>state)
        for k in range(size):
            joined.cells[i * size + k] = (<State>state).cells[k]
    return joined
