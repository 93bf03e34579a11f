"""Many states in one object, since an object for each would cost half as much as advancing them does."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcpy

from tallygram.scoring.scorer cimport copied_state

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
        cdef Py_ssize_t i, size = self.state_size
        if not isinstance(chosen, int):
            chosen = np.arange(self.count, dtype=np.intp)[chosen]
        if isinstance(chosen, int) or chosen.ndim == 0:
            if not -self.count <= chosen < self.count:
                raise IndexError(f"there are {self.count} states, so none is at {chosen}")
            return self.state_at(chosen % self.count)
        if chosen.ndim > 1:
            raise IndexError("States have only one dimension")
        cdef const Py_ssize_t[:] places = chosen
        cdef States states = allocate_states(self.model_tag, size, places.shape[0])
        states.scorer = self.scorer
        for i in range(states.count):
            memcpy(states.cells + i * size, self.cells + places[i] * size, size * sizeof(int64_t))
        return states

    cdef State state_at(self, Py_ssize_t place):
        return copied_state(self.model_tag, self.state_size, self.cells + place * self.state_size)

    def __iter__(self):
        return iter([self.state_at(i) for i in range(self.count)])

    def __eq__(self, other):
        return list(self) == list(other) if isinstance(other, (States, list)) else NotImplemented

    def __reduce__(self):
        return restore_states, (self.model_tag, self.state_size, self.memory)

    def __repr__(self):
        return f"<{self.count} States>"


cdef States allocate_states(uint64_t model_tag, int state_size, Py_ssize_t count):
    cdef States states = States.__new__(States)
    states.memory = PyBytes_FromStringAndSize(NULL, count * state_size * sizeof(int64_t))
    states.model_tag, states.state_size, states.count = model_tag, state_size, count
    states.cells = <int64_t*><char*>states.memory
    return states


def restore_states(uint64_t model_tag, state_size, bytes memory):
    cdef States states = allocate_states(model_tag, state_size, len(memory) // (state_size * sizeof(int64_t)))
    memcpy(states.cells, <char*>memory, len(states.memory))
    return states


cdef States new_states(Scorer scorer, Py_ssize_t count):
    """With cells that are still to be written."""
    cdef States states = allocate_states(scorer.state_tag(), scorer.state_size, count)
    states.scorer = scorer
    return states


cdef States states_of(Scorer scorer, states):
    """From any iterable of this scorer's states."""
    if type(states) is States and (<States>states).scorer is scorer:
        return states
    if isinstance(states, State):
        raise UsageError("advance_batch takes a list of states; for one state, use advance")
    cdef list each = list(states)
    cdef States joined = new_states(scorer, len(each))
    cdef Py_ssize_t i, k, size = scorer.state_size
    for i, state in enumerate(each):
        if type(state) is not State:
            advice = "; join batches with [*first, *second]" if type(state) is States else ""
            raise UsageError(f"a state comes from start or advance, unlike {state!r:.60}{advice}")
        scorer.check_state(<State>state)
        for k in range(size):
            joined.cells[i * size + k] = (<State>state).cells[k]
    return joined
