# The scorer interface. Queries, the kenlm module and any kernel that needs probabilities use nothing else of a model.
#
# A state is `state_size` 64-bit cells of plain data, so it can be copied with memcpy and compared with memcmp. Equal
# states have equal futures. The empty history is all zeros. A word is an id of the vocabulary, or UNLISTED.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    SIDE_BY_SIDE = 128  # searches whose cache misses are made to overlap
    INLINE_CELLS = 6  # a State of up to so many cells needs no allocation of its own

ctypedef struct Step:
    double log_prob
    int order  # the length of the longest n-gram that matched


@cython.final
cdef class State:
    cdef int64_t* cells
    cdef int64_t inline_cells[INLINE_CELLS]
    cdef bytes more_cells  # holds them if there are too many for that
    cdef uint64_t model_tag
    cdef int size


cdef State copied_state(uint64_t model_tag, int size, const int64_t* cells)


cdef class Scorer:
    cdef readonly object vocabulary
    cdef readonly object settings  # a ModelSettings
    cdef readonly object stored  # the layout or file that it reads, if it has just one
    cdef readonly int order  # no word further back than this affects a score
    cdef readonly int state_size
    cdef int32_t start_id, unknown_id
    cdef uint64_t tag  # marks this scorer's States; 0 until the first one is needed

    # A subclass must supply these three, and the Python method `content_hash`.
    # In `step`, `state` and `next_state` must not overlap.
    cdef void start(self, bint bos, int64_t* state) noexcept nogil
    cdef Step step(self, const int64_t* state, int32_t word, int64_t* next_state) noexcept nogil
    cdef bint accepts(self, const int64_t* state) noexcept nogil  # whether `step` can safely read this state

    # These two work as they are. Override them to search for many words side by side, so that cache misses overlap.
    cdef void step_each(
        self, Py_ssize_t count, const int64_t* states, const int32_t* words, int64_t* next_states, double* log_probs
    ) noexcept nogil
    cdef double score_run(
        self, const int32_t* ids, Py_ssize_t size, double* log_probs, uint8_t* orders
    ) noexcept nogil

    cdef uint64_t state_tag(self) except 0
    cdef State new_state(self)
    cdef State state_of(self, const int64_t* cells)
    cdef int check_state(self, State state) except -1
