"""The scorer for a weighted sum of others. Its state is theirs, end to end."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, M_LN10, NAN, exp, log, log10
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from tallygram.scoring.scorer cimport SIDE_BY_SIDE, Scorer, State, Step
from tallygram.text.words.word_table cimport NO_WORD, UNLISTED

cdef enum:
    MAX_PARTS = 256
MOST_PARTS = MAX_PARTS

ctypedef struct MixedScorer:
    PyObject* scorer
    const int32_t* own_ids  # for each word of the mixture, or NO_WORD; NULL if its ids are the mixture's first
    int32_t words
    int offset  # of its cells in a state
    double log_weight


cdef inline double log_sum(double a, double b) noexcept nogil:
    """log10(10^a + 10^b)"""
    cdef double high = max(a, b), low = min(a, b)
    if low == -INFINITY:
        return high
    return high + log(1 + exp((low - high) * M_LN10)) / M_LN10


cdef inline int32_t own_id(const MixedScorer* part, int32_t word) noexcept nogil:
    """The part's id for a word of the mixture. One that it lacks is UNLISTED to it, as in any query."""
    if word < 0:
        return word
    if part.own_ids == NULL:
        return word if word < part.words else UNLISTED
    return part.own_ids[word] if part.own_ids[word] != NO_WORD else UNLISTED


cdef inline double with_share(
    double total, const MixedScorer* part, int32_t word, int32_t own, double score
) noexcept nogil:
    """Add the part's weighted probability, unless it lacks a word that others have."""
    return total if own == UNLISTED and word != UNLISTED else log_sum(total, part.log_weight + score)


@cython.final
@cython.auto_pickle(False)
cdef class MixtureScorer(Scorer):
    cdef MixedScorer parts[MAX_PARTS]
    cdef int count
    cdef list scorers, id_maps, weights

    def __init__(self, vocabulary, settings, list scorers, list id_maps, list weights):
        """For each part, its id for each word of the vocabulary; None for the one whose ids the vocabulary keeps."""
        cdef const int32_t[::1] ids
        cdef Scorer scorer
        cdef int offset = 0
        self.scorers, self.id_maps, self.weights, self.count = scorers, id_maps, weights, min(len(scorers), MAX_PARTS)
        for place, scorer in enumerate(scorers[:MAX_PARTS]):
            ids = id_maps[place]
            self.parts[place] = MixedScorer(
                <PyObject*>scorer, NULL, len(scorer.vocabulary), offset, log10(weights[place])
            )
            if ids is not None:
                self.parts[place].own_ids = &ids[0]
            offset += scorer.state_size
        super().__init__(vocabulary, settings, max([scorer.order for scorer in scorers]), offset)

    def content_hash(self):
        cdef Scorer scorer
        return hash((*[scorer.state_tag() for scorer in self.scorers], *self.weights))

    def part_states(self, State state not None):
        self.check_state(state)
        return [(<Scorer>self.scorers[k]).state_of(state.cells + self.parts[k].offset) for k in range(self.count)]

    cdef void start(self, bint bos, int64_t* state) noexcept nogil:
        cdef int k
        for k in range(self.count):
            (<Scorer>self.parts[k].scorer).start(bos, state + self.parts[k].offset)

    cdef bint accepts(self, const int64_t* state) noexcept nogil:
        cdef int k
        for k in range(self.count):
            if not (<Scorer>self.parts[k].scorer).accepts(state + self.parts[k].offset):
                return False
        return True

    cdef Step step(self, const int64_t* state, int32_t word, int64_t* next_state) noexcept nogil:
        cdef Step total = Step(-INFINITY, 1), step
        cdef const MixedScorer* part
        cdef int32_t own
        cdef int k
        for k in range(self.count):
            part = self.parts + k
            own = own_id(part, word)
            step = (<Scorer>part.scorer).step(state + part.offset, own, next_state + part.offset)
            total.log_prob = with_share(total.log_prob, part, word, own, step.log_prob)
            if own != UNLISTED or word == UNLISTED:
                total.order = max(total.order, step.order)
        return total

    cdef void step_each(
        self, Py_ssize_t count, const int64_t* states, const int32_t* words, int64_t* next_states, double* log_probs
    ) noexcept nogil:
        """Each part's states are copied side by side, so that it can take them as one batch."""
        cdef int64_t* before = <int64_t*>malloc(2 * SIDE_BY_SIDE * self.state_size * sizeof(int64_t))
        cdef int64_t* after = before + SIDE_BY_SIDE * self.state_size
        cdef int32_t own[SIDE_BY_SIDE]
        cdef double scores[SIDE_BY_SIDE]
        cdef const MixedScorer* part
        cdef Py_ssize_t i, batch, cells, size = self.state_size
        cdef int k
        if before == NULL:
            Scorer.step_each(self, count, states, words, next_states, log_probs)
            return
        while count:
            batch = min(count, SIDE_BY_SIDE)
            for k in range(self.count):
                part = self.parts + k
                cells = (<Scorer>part.scorer).state_size
                for i in range(batch):
                    own[i] = own_id(part, words[i])
                    memcpy(before + i * cells, states + i * size + part.offset, cells * sizeof(int64_t))
                (<Scorer>part.scorer).step_each(batch, before, own, after, scores)
                for i in range(batch):
                    memcpy(next_states + i * size + part.offset, after + i * cells, cells * sizeof(int64_t))
                    log_probs[i] = with_share(log_probs[i] if k else -INFINITY, part, words[i], own[i], scores[i])
            states, next_states = states + batch * size, next_states + batch * size
            count, words, log_probs = count - batch, words + batch, log_probs + batch
        free(before)

    cdef double score_run(
        self, const int32_t* ids, Py_ssize_t size, double* log_probs, uint8_t* orders
    ) noexcept nogil:
        """Each part scores the whole run in its own way."""
        cdef double* scores = <double*>malloc(size * (2 * sizeof(double) + sizeof(int32_t) + 2) + 1)
        cdef double* sums = log_probs if log_probs else scores + size
        cdef int32_t* own = <int32_t*>(scores + 2 * size)
        cdef uint8_t* own_orders = <uint8_t*>(own + size)
        cdef uint8_t* longest = orders if orders else own_orders + size
        cdef const MixedScorer* part
        cdef Py_ssize_t i
        cdef int k
        cdef double total = 0
        if scores == NULL:
            return NAN
        for i in range(size):
            sums[i], longest[i] = -INFINITY, 0
        for k in range(self.count):
            part = self.parts + k
            for i in range(size):
                own[i] = own_id(part, ids[i])
            (<Scorer>part.scorer).score_run(own, size, scores, own_orders)
            for i in range(size):
                sums[i] = with_share(sums[i], part, ids[i], own[i], scores[i])
                longest[i] = max(longest[i], own_orders[i] * (own[i] != UNLISTED or ids[i] == UNLISTED))
        for i in range(size):
            if ids[i] == self.start_id or ids[i] == NO_WORD:
                sums[i] = 0
            total += sums[i]
        free(scores)
        return total
