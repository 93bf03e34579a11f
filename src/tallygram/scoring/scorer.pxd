# The scorer interface. Queries, the kenlm module and any kernel that needs probabilities use nothing else of a model.
#
# A state is `state_size` 64-bit cells of plain data, so it can be copied with memcpy and compared with memcmp. Equal
# states give equal scores to every continuation. The state of the empty history is all zeros. A word is an id of the
# vocabulary, or UNLISTED for a word outside the vocabulary.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    SIDE_BY_SIDE = 128  # The number of searches that run together, so that their cache misses overlap.
    INLINE_CELLS = 6  # The most cells that fit inside a State object, with no further allocation.

ctypedef struct Step:  # The score of one word.
    double log_prob
    int order  # The length of the longest n-gram that matched.


@cython.final
cdef class State:
    cdef int64_t* cells
    cdef int64_t inline_cells[INLINE_CELLS]
    cdef bytes more_cells  # Holds the cells if they do not fit `inline_cells`.
    cdef uint64_t model_tag  # The `tag` of the scorer that made this state.
    cdef int size


cdef State copied_state(uint64_t model_tag, int size, const int64_t* cells)


cdef class Scorer:
    cdef readonly object vocabulary
    cdef readonly object settings  # A ModelSettings.
    cdef readonly object stored  # The layout or probing file that the scorer reads. None for a mixture or a cache.
    cdef readonly int order  # No word further back than this affects a score.
    cdef readonly int state_size
    cdef int32_t start_id, unknown_id
    cdef uint64_t tag  # Marks this scorer's States. It is 0 until the first State is needed.

    # A subclass must supply these three, and the Python method `content_hash`.
    # In `step`, `state` and `next_state` must not overlap.
    cdef void start(self, bint bos, int64_t* state) noexcept nogil
    cdef Step step(self, const int64_t* state, int32_t word, int64_t* next_state) noexcept nogil
    cdef bint accepts(self, const int64_t* state) noexcept nogil  # Says whether `step` can safely read this state.

    # These two have defaults that call `step`. Override them to overlap the cache misses of many searches.
    cdef void step_each(
        self, Py_ssize_t count, const int64_t* states, const int32_t* words, int64_t* next_states, double* log_probs
    ) noexcept nogil
    cdef double score_run(
        self, const int32_t* ids, Py_ssize_t size, double* log_probs, uint8_t* orders
    ) noexcept nogil

    # Override this to let a search skip steps that back off to the same state. The default rules out no step.
    cdef bint find_matches(
        self, Py_ssize_t count, const int64_t* states, Py_ssize_t stride, int word_count, const int32_t* words,
        uint64_t* matches, double* log_weights
    ) noexcept nogil

    cdef uint64_t state_tag(self) except 0
    cdef State new_state(self)
    cdef State state_of(self, const int64_t* cells)
    cdef int check_state(self, State state) except -1
