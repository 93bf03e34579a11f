"""The cache's memory of recent n-grams, and the scorer that lays it over another.

n(x) is the sum of exp(-age / span) over the earlier occurrences of x. For histories h of 0, 1 and then 2 words:

    P <- P + weight (n(h w) - n(h) P) / (n(h) + prior)

A word that the model lacks is learnt once it has been read. Each of the m such words gets 1 / (U + 2 m) of the model's
probability for <unk>, which keeps the rest: about a fair share if U is large, and never more than half in all.
"""

cimport cython
from libc.math cimport INFINITY, M_LN10, NAN, exp, log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memmove, memset

from tallygram.runtime.native cimport check_index
from tallygram.scoring.scorer cimport Scorer, State, Step
from tallygram.text.words.word_table cimport NO_WORD, UNLISTED, murmur_hash

import numpy as np

cdef enum:
    LEVELS = 3
    ROOT = 0  # the node of the empty history
    NO_NODE = -1
    HISTORY_CELLS = LEVELS - 1  # the cells that a state has after the model's
    SPANS_KEPT = 20  # an occurrence older than so many spans weighs under 3e-9, and may be forgotten

cdef double NEGLIGIBLE_SHARE = 0.4  # of the score to beat; it sets only how the work of ranking is split

ctypedef struct Decaying:
    double value
    int64_t at  # the time at which it had that value

ctypedef struct CacheNode:  # an n-gram that has been read
    int32_t parent  # the node of all but its last word
    int32_t word
    # A word's followers are linked by when they last came after it. 0 ends the list.
    int32_t last_child
    int32_t earlier_sibling
    int32_t later_sibling
    Decaying as_ngram  # n(h w)
    Decaying as_history  # n(h)

ctypedef struct CacheHistory:  # P = kept * P(model) + the sum of factors[k] * n(histories[k] w)
    int32_t histories[LEVELS]
    double factors[LEVELS]
    double kept


cdef inline double decayed(const Decaying* count, int64_t now, double rate) noexcept nogil:
    return count.value * exp((count.at - now) * rate) if count.value else 0


cdef inline void count_once_more(Decaying* count, double value, int64_t now) noexcept nogil:
    count.value, count.at = value + 1, now


cdef uint32_t slots_for(keys):
    """The size of a hash table that stays under half full. It is a power of two."""
    return 2 << keys.bit_length()


@cython.final
@cython.auto_pickle(False)
cdef class CacheScorer(Scorer):
    """Its arrays never move, so a query during `read` may be wrong, but cannot reach outside them.

    A state is the model's, followed by a key for each of the last two words. The key of a word of the model is its id
    plus one, and 0 stands for no word or an unknown one. Learnt words get new ids whenever some are forgotten, so the
    key of a learnt word is a negative hash of its spelling. A state therefore always means the same words.
    """

    cdef Scorer model
    cdef int32_t model_words, end_id
    cdef double unknown_words  # the model's U
    cdef double weights[LEVELS]
    cdef double priors[LEVELS]
    cdef double rates[LEVELS]  # 1 / span
    cdef object arrays
    cdef CacheNode* nodes
    cdef int32_t* index  # open addressing; a slot holds a node, or 0
    cdef int32_t* text  # the ids that the nodes were counted from
    cdef int32_t node_count, text_size
    cdef readonly int32_t most_text
    cdef uint32_t index_mask
    cdef int64_t now
    cdef double highest_counts[LEVELS]  # that any n-gram of each length has had
    cdef int32_t latest[LEVELS]  # the histories of the next word to be read
    cdef readonly int32_t learnt_words
    cdef int64_t* learnt_keys  # the key of each learnt word, in the order of their ids
    cdef int32_t* ids_by_key  # open addressing; a slot holds the id of a learnt word, or 0
    cdef int32_t key_count
    cdef uint32_t key_mask

    def __init__(self, Scorer model not None, settings, spans, weights, priors):
        super().__init__(model.vocabulary, settings, max(model.order, LEVELS), model.state_size + HISTORY_CELLS)
        self.model, self.model_words, self.weights, self.priors = model, len(model.vocabulary), weights, priors
        self.unknown_words, self.end_id = settings.unknown_words, model.vocabulary.end_id
        self.rates, self.most_text = [1 / span for span in spans], 3 * SPANS_KEPT * (int(max(spans)) + 1)
        self.index_mask = (1 << (5 * LEVELS * self.most_text // 4).bit_length()) - 1
        sizes = (LEVELS * self.most_text + 1) * sizeof(CacheNode), 4 * (self.index_mask + 1), 4 * self.most_text
        sizes += 8 * self.most_text, 4 * slots_for(self.most_text)
        self.arrays = [np.zeros(size, np.uint8) for size in sizes]
        self.nodes = <CacheNode*><size_t>self.arrays[0].ctypes.data
        self.index = <int32_t*><size_t>self.arrays[1].ctypes.data
        self.text = <int32_t*><size_t>self.arrays[2].ctypes.data
        self.learnt_keys = <int64_t*><size_t>self.arrays[3].ctypes.data
        self.ids_by_key = <int32_t*><size_t>self.arrays[4].ctypes.data
        self.clear()

    def content_hash(self):
        return hash((self.model.state_tag(), LEVELS))

    def use_vocabulary(self, vocabulary):
        """Take the model's vocabulary with the learnt words added, and work out the keys of those words.

        The memory holds no more than `most_text` words, and its owner drops any others before the next query.
        """
        text, offset_array = vocabulary.table.columns()
        cdef const uint8_t* letters = <const uint8_t*><size_t>text.ctypes.data
        cdef const int64_t[::1] offsets = offset_array
        cdef int32_t i
        cdef uint32_t slot
        cdef uint64_t hash
        self.vocabulary, self.key_count = vocabulary, min(offsets.shape[0] - 1, self.most_text)
        self.key_mask = slots_for(self.key_count) - 1
        memset(self.ids_by_key, 0, (self.key_mask + 1) * sizeof(int32_t))
        for i in range(self.key_count):
            hash = murmur_hash(letters + offsets[i], offsets[i + 1] - offsets[i], letters + offsets[self.key_count])
            self.learnt_keys[i], slot = <int64_t>(hash | 1ULL << 63), hash & self.key_mask
            while self.ids_by_key[slot]:
                slot = (slot + 1) & self.key_mask
            self.ids_by_key[slot] = self.model_words + i

    def model_state(self, State state not None):
        self.check_state(state)
        return self.model.state_of(state.cells)

    def log_prob_of_unknown(self, State state not None):
        """The model's own."""
        cdef State after = self.model.new_state()
        self.check_state(state)
        return self.model.step(state.cells, self.unknown_id, after.cells).log_prob

    def remembered(self):
        """The ids that, given to `remember`, make this memory again."""
        return self.arrays[2].view(np.int32)[: self.text_size].copy()

    def remember(self, const int32_t[::1] ids):
        """Forget all, and then learn these."""
        cdef Py_ssize_t i
        self.clear()
        for i in range(ids.shape[0]):
            self.learn(ids[i], 0, NULL)

    def read(self, int32_t[::1] ids, double[::1] log_probs, uint8_t[::1] orders):
        """Turn the model's scores for these ids into ours, learning each word after it has been scored.

        The model must have scored each word that it lacks as <unk>. One that is new here too becomes UNLISTED. An empty
        sentence is passed over.
        """
        cdef Py_ssize_t i
        cdef Step step
        with nogil:
            for i in range(ids.shape[0]):
                if self.is_empty_sentence(ids, i) or (i and self.is_empty_sentence(ids, i - 1)):
                    continue
                step.order = orders[i]
                ids[i] = self.learn(ids[i], exp(log_probs[i] * M_LN10), &step)
                log_probs[i], orders[i] = step.log_prob, step.order

    cdef inline bint is_empty_sentence(self, int32_t[::1] ids, Py_ssize_t first) noexcept nogil:
        cdef bint starts = ids[first] == self.start_id or ids[first] == NO_WORD
        return starts and first + 1 < ids.shape[0] and ids[first + 1] == self.end_id

    cdef void clear(self) noexcept nogil:
        cdef int32_t node
        cdef uint32_t slot
        for node in range(1, self.node_count):  # quicker than wiping the whole index, after a short text
            slot = self.home(self.nodes[node].parent, self.nodes[node].word)
            while self.index[slot]:
                self.index[slot], slot = 0, (slot + 1) & self.index_mask
        memset(self.nodes, 0, sizeof(CacheNode))
        self.node_count, self.text_size, self.now, self.learnt_words = 1, 0, 0, 0
        self.highest_counts[:] = [0, 0, 0]
        self.latest[0], self.latest[1], self.latest[2] = ROOT, NO_NODE, NO_NODE

    cdef void forget_older_text(self) noexcept nogil:
        cdef int32_t i, kept = self.most_text // 3
        memmove(self.text, self.text + self.most_text - kept, kept * sizeof(int32_t))
        self.clear()
        for i in range(kept):
            self.learn(self.text[i], 0, NULL)

    cdef inline uint32_t home(self, int32_t parent, int32_t word) noexcept nogil:
        return (<uint64_t>parent << 32 | <uint32_t>word) * 0x9E3779B97F4A7C15ULL >> 32 & self.index_mask

    cdef inline int32_t child(self, int32_t parent, int32_t word, bint add) noexcept nogil:
        if parent == NO_NODE or word < 0:
            return NO_NODE
        cdef uint32_t slot = self.home(parent, word)
        cdef int32_t node = self.index[slot]
        while node:
            if self.nodes[node].parent == parent and self.nodes[node].word == word:
                return node
            slot = (slot + 1) & self.index_mask
            node = self.index[slot]
        if not add:
            return NO_NODE
        node, self.node_count = self.node_count, self.node_count + 1
        check_index(node, LEVELS * self.most_text + 1)
        self.nodes[node] = CacheNode(parent, word, 0, 0, 0, Decaying(0, 0), Decaying(0, 0))
        self.index[slot] = node
        self.learnt_words += parent == ROOT and word >= self.model_words
        return node

    cdef inline void make_last_child(self, int32_t node) noexcept nogil:
        """The root is in no list, so what is written to its siblings does no harm."""
        cdef CacheNode* this = self.nodes + node
        cdef CacheNode* parent = self.nodes + this.parent
        if parent.last_child != node:
            self.nodes[this.earlier_sibling].later_sibling = this.later_sibling
            self.nodes[this.later_sibling].earlier_sibling = this.earlier_sibling
            this.earlier_sibling, this.later_sibling = parent.last_child, 0
            self.nodes[parent.last_child].later_sibling = node
            parent.last_child = node

    cpdef double share_of_model(self, int32_t word) noexcept nogil:
        """The part of the model's probability, which for a word that it lacks is that of <unk>, that the word gets."""
        cdef double unknown_words = self.unknown_words, learnt = 1 / (unknown_words + 2 * self.learnt_words)
        if word == UNLISTED or word == self.unknown_id:
            return (1 - self.learnt_words * learnt) / (unknown_words if word == UNLISTED else 1)
        return learnt if word >= self.model_words else 1

    cdef int32_t learn(self, int32_t word, double model_prob, Step* step) noexcept nogil:
        """Count one word, having scored it into `step` unless that is NULL. Returns its id as it was known then."""
        if self.text_size == self.most_text:
            self.forget_older_text()
        cdef int32_t node, known = word
        cdef int32_t nodes[LEVELS]
        cdef double history, ngram, prob
        cdef int k
        self.text[self.text_size], self.text_size = word, self.text_size + 1
        if word == self.start_id or word == NO_WORD:
            self.latest[1], self.latest[2] = self.child(ROOT, word, True), NO_NODE
            if step:
                step.log_prob = 0
            return word
        if word >= self.model_words and self.child(ROOT, word, False) == NO_NODE:
            known = UNLISTED
        prob = model_prob * self.share_of_model(known)
        for k in range(LEVELS):
            node = nodes[k] = self.child(self.latest[k], word, True)
            if self.latest[k] == NO_NODE:
                continue
            history = decayed(&self.nodes[self.latest[k]].as_history, self.now, self.rates[k])
            ngram = 0 if node == NO_NODE else decayed(&self.nodes[node].as_ngram, self.now, self.rates[k])
            prob += self.weights[k] * (ngram - history * prob) / (history + self.priors[k])
            if step and ngram:
                step.order = max(step.order, k + 1)
            if node != NO_NODE:
                count_once_more(&self.nodes[self.latest[k]].as_history, history, self.now)
                count_once_more(&self.nodes[node].as_ngram, ngram, self.now)
                self.highest_counts[k] = max(self.highest_counts[k], ngram + 1)
                if k == 1:
                    self.make_last_child(node)
        self.latest[1], self.latest[2], self.now = nodes[0], nodes[1], self.now + 1
        if step:
            step.log_prob = log(prob) / M_LN10
        return known

    cdef inline int64_t key_of(self, int32_t word) noexcept nogil:
        if word < self.model_words:
            return max(0, word + 1)
        return self.learnt_keys[word - self.model_words] if word - self.model_words < self.key_count else 0

    cdef inline int32_t word_with_key(self, int64_t key) noexcept nogil:
        """The id that the word has now, or NO_WORD if it has been forgotten."""
        if key >= 0:
            return <int32_t>key - 1
        cdef uint32_t slot = key & self.key_mask
        cdef int32_t word = self.ids_by_key[slot]
        while word:
            if self.learnt_keys[word - self.model_words] == key:
                return word
            slot = (slot + 1) & self.key_mask
            word = self.ids_by_key[slot]
        return NO_WORD

    cdef inline CacheHistory context_of_state(self, const int64_t* state) noexcept nogil:
        cdef const int64_t* keys = state + self.model.state_size
        return self.context(self.word_with_key(keys[0]), self.word_with_key(keys[1]))

    cdef inline CacheHistory context(self, int32_t earlier, int32_t last) noexcept nogil:
        cdef CacheHistory context
        cdef double history
        cdef int k
        context.histories[0], context.histories[1] = ROOT, self.child(ROOT, last, False)
        context.histories[2], context.kept = self.child(self.child(ROOT, earlier, False), last, False), 1
        for k in range(LEVELS - 1, -1, -1):
            if context.histories[k] != NO_NODE:
                history = decayed(&self.nodes[context.histories[k]].as_history, self.now, self.rates[k])
                context.factors[k] = context.kept * self.weights[k] / (history + self.priors[k])
                context.kept -= context.factors[k] * history
        return context

    cdef inline double own_prob(self, const CacheHistory* context, int32_t word, int* order) noexcept nogil:
        """The cache's term. Raises `order` to that of the longest n-gram that it has."""
        cdef double total = 0
        cdef int32_t node
        cdef int k
        for k in range(LEVELS):
            node = self.child(context.histories[k], word, False)
            if node == NO_NODE:
                break
            total += context.factors[k] * decayed(&self.nodes[node].as_ngram, self.now, self.rates[k])
            order[0] = max(order[0], k + 1)
        return total

    cdef inline int32_t model_id(self, int32_t word) noexcept nogil:
        return self.unknown_id if word == UNLISTED or word >= self.model_words else word

    cdef inline Step over_model(self, CacheHistory context, int32_t word, Step step) noexcept nogil:
        cdef double prob = context.kept * self.share_of_model(word) * exp(step.log_prob * M_LN10)
        step.log_prob = log(prob + self.own_prob(&context, word, &step.order)) / M_LN10
        return step

    cdef void start(self, bint bos, int64_t* state) noexcept nogil:
        self.model.start(bos, state)
        cdef int64_t* keys = state + self.model.state_size
        keys[0], keys[1] = 0, self.key_of(self.start_id) if bos else 0

    cdef bint accepts(self, const int64_t* state) noexcept nogil:
        return self.model.accepts(state)

    cdef Step step(self, const int64_t* state, int32_t word, int64_t* next_state) noexcept nogil:
        cdef Step step = self.model.step(state, self.model_id(word), next_state)
        cdef int64_t* next_keys = next_state + self.model.state_size
        next_keys[1] = self.key_of(word)
        if word == self.start_id:
            next_keys[0] = 0
            return Step(-INFINITY, 1)
        next_keys[0] = state[self.state_size - 1]
        return self.over_model(self.context_of_state(state), word, step)

    cdef double score_run(
        self, const int32_t* ids, Py_ssize_t size, double* log_probs, uint8_t* orders
    ) noexcept nogil:
        cdef double* scores = <double*>malloc(size * (sizeof(double) + sizeof(int32_t) + 1) + 1)
        cdef int32_t* model_ids = <int32_t*>(scores + size)
        cdef uint8_t* model_orders = <uint8_t*>(model_ids + size)
        cdef Py_ssize_t i
        cdef int32_t earlier = NO_WORD, last = NO_WORD
        cdef Step step
        cdef double total = 0
        if scores == NULL:
            return NAN
        for i in range(size):
            model_ids[i] = self.model_id(ids[i])
        self.model.score_run(model_ids, size, scores, model_orders)
        for i in range(size):
            step = Step(scores[i], model_orders[i])
            if ids[i] == self.start_id or ids[i] == NO_WORD:
                last = NO_WORD
            else:
                step = self.over_model(self.context(earlier, last), ids[i], step)
            earlier, last, total = last, ids[i], total + step.log_prob
            if log_probs:
                log_probs[i], orders[i] = step.log_prob, step.order
        free(scores)
        return total

    cdef inline double most_after(self, const CacheHistory* context, int64_t time) noexcept:
        """The most that a word gets from the longer histories, if it last followed them at this time or before."""
        cdef double total = 0
        cdef int k
        for k in range(1, LEVELS):
            if context.histories[k] != NO_NODE:
                total += context.factors[k] * self.highest_counts[k] * exp((time - self.now) * self.rates[k])
        return total

    def all_terms(self, State state not None):
        """The weight of the model, and as two arrays each word that the cache holds and its term."""
        self.check_state(state)
        cdef CacheHistory context = self.context_of_state(state.cells)
        word_array, term_array = np.empty(self.node_count, np.int32), np.empty(self.node_count)
        cdef int32_t[::1] words = word_array
        cdef double[::1] terms = term_array
        cdef Py_ssize_t node, found = 0
        cdef int order = 0
        for node in range(1, self.node_count):
            words[found] = self.nodes[node].word
            found += self.nodes[node].parent == ROOT
        for node in range(found):
            terms[node] = self.own_prob(&context, words[node], &order)
        return context.kept, word_array[:found], term_array[:found]

    def terms(self, State state not None, const int64_t[::1] edges, Py_ssize_t wanted):
        """The weight of the model, and (term, id) for the words that get most from the cache, best first.

        Only ids count that lie in the ranges between `edges`, which ascend and come in pairs.
        """
        self.check_state(state)
        cdef CacheHistory context = self.context_of_state(state.cells)
        wanted = min(wanted, self.node_count)
        cdef double[::1] best = np.zeros(wanted + 1)
        cdef int32_t[::1] words = np.zeros(wanted + 1, np.int32)
        cdef Py_ssize_t at, found = 0
        cdef int32_t word, node, place = self.text_size
        cdef int64_t time = self.now
        cdef int order = 0
        cdef double value, bar = 0, decay = exp(-self.rates[0])
        cdef double most = context.factors[0] * self.highest_counts[0]  # the first term of a word before `place`
        cdef double most_after_history = 0  # the other two terms of a follower that was not looked at
        cdef int64_t followers_until = -1  # the time up to which they were not
        # First the words that have followed the last one, and then the others. Both go from the latest back, for as
        # long as any can still enter.
        cdef int32_t follower = 0 if context.histories[1] == NO_NODE else self.nodes[context.histories[1]].last_child
        while follower or (place and most + most_after_history > bar):
            if follower:
                node, word = follower, self.nodes[follower].word
                follower = self.nodes[node].earlier_sibling
                if not is_between(edges, word):
                    continue
                value = self.most_after(&context, self.nodes[node].as_ngram.at)
                if value < NEGLIGIBLE_SHARE * bar:
                    follower, followers_until, most_after_history = 0, self.nodes[node].as_ngram.at, value
                    continue
            else:
                word, place = self.text[place - 1], place - 1
                if word == self.start_id or word == NO_WORD:
                    continue
                time, most = time - 1, most * decay
                node = self.child(ROOT, word, False) if is_between(edges, word) else NO_NODE
                if node == NO_NODE or self.nodes[node].as_ngram.at != time:  # it was dealt with where it came last
                    continue
                if context.factors[0] * self.nodes[node].as_ngram.value + most_after_history <= bar:
                    continue
                node = self.child(context.histories[1], word, False)
                if node != NO_NODE and self.nodes[node].as_ngram.at > followers_until:
                    continue
            value = self.own_prob(&context, word, &order)
            if value > bar:
                at = found
                while at and best[at - 1] < value:
                    best[at], words[at], at = best[at - 1], words[at - 1], at - 1
                best[at], words[at], found = value, word, min(found + 1, wanted)
                bar = best[wanted - 1]
        return context.kept, [(best[at], words[at]) for at in range(found)]


cdef inline bint is_between(const int64_t[::1] edges, int32_t word) noexcept:
    """Whether an odd number of the edges are at most the word."""
    cdef Py_ssize_t low = 0, high = edges.shape[0], middle
    while low < high:
        middle = (low + high) // 2
        if edges[middle] <= word:
            low = middle + 1
        else:
            high = middle
    return low & 1
