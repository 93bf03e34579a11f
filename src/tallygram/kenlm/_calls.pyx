"""The calls that clients make for every word or sentence, compiled because a Python frame would double their cost."""

cimport cython
from libc.math cimport pow
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcmp

from tallygram.scoring.queries cimport SHORT_IDS, TOO_LONG, Queries
from tallygram.scoring.scorer cimport State as History
from tallygram.scoring.scorer cimport Step
from tallygram.text.words.word_table cimport UNLISTED

from tallygram.scoring.model import engine_of
from tallygram.text.corpus import Block

cdef double NEVER = -100  # the logarithm for <s>, which can never come


@cython.no_gc  # it can be in no cycle, and decoders make millions
cdef class State:
    """Mutable, as KenLM's is. A new one is the empty history."""

    cdef History history  # the model's own state, or None

    cdef History key(self):
        """None for the empty history, whose cells are all zero, so that it equals a new state."""
        if self.history is not None:
            for i in range(self.history.size):
                if self.history.cells[i]:
                    return self.history
        return None

    def __richcmp__(self, other, int comparison):
        """The empty history comes first, and the others by their length."""
        if not isinstance(other, State):
            return NotImplemented
        cdef History mine = self.key(), theirs = (<State>other).key()
        cdef int sign
        if mine is None or theirs is None:
            sign = (mine is not None) - (theirs is not None)
        elif mine.model_tag != theirs.model_tag or mine.size != theirs.size:
            sign = -1 if (mine.model_tag, mine.size) < (theirs.model_tag, theirs.size) else 1
        else:
            sign = memcmp(mine.cells, theirs.cells, 8 * mine.size)
        return (sign < 0, sign <= 0, sign == 0, sign != 0, sign > 0, sign >= 0)[comparison]

    def __copy__(self):
        cdef State copy = State.__new__(type(self))
        copy.history = self.history
        return copy

    def __hash__(self):
        return hash(self.key())

    def __reduce__(self):
        return type(self), (), {"history": self.key()}

    def __setstate__(self, state):
        self.history = state["history"]


cdef class FullScoreReturn:
    cdef readonly double log_prob
    cdef readonly int ngram_length
    cdef readonly bint oov

    def __init__(self, log_prob, ngram_length, oov):
        self.log_prob, self.ngram_length, self.oov = log_prob, ngram_length, oov

    def __eq__(self, other):
        return isinstance(other, FullScoreReturn) and repr(self) == repr(other)

    def __hash__(self):
        return hash(repr(self))

    def __repr__(self):
        return f"FullScoreReturn({self.log_prob!r}, {self.ngram_length!r}, {self.oov!r})"


cdef class ModelCalls:
    """Sentences and words are strings, or bytes. Bytes need not be UTF-8, unless the model has a tokeniser."""

    cdef readonly int order
    cdef Queries queries
    cdef History empty, start

    def _attach(self, model):
        self.queries, self.order, self.empty, self.start = model, model.order, model.start(False), model.start()

    cdef inline Queries loaded(self):
        if self.queries is None:
            raise TypeError("the model has not been loaded")
        return self.queries

    cdef Py_ssize_t encode(self, sentence, bint bos, bint eos, int32_t* ids) except -1:
        cdef Queries queries = self.loaded()
        if not isinstance(sentence, bytes):
            return queries.encode(text_of(sentence), bos, eos, ids)
        if queries.is_plain:
            return queries.encode_bytes(<bytes>sentence, len(sentence), False, bos, eos, ids)
        return queries.encode(sentence.decode(errors="replace"), bos, eos, ids)

    cdef object long_sentence(self, sentence, bint bos, bint eos):
        if isinstance(sentence, bytes):
            sentence = sentence if self.queries.is_plain else sentence.decode(errors="replace").encode()
            return engine_of(self.queries).score_block(Block(sentence.replace(b"\n", b" ") + b"\n"), bos, eos)
        return engine_of(self.queries).score_block(Block.of([sentence], engine_of(self.queries).tokenizer), bos, eos)

    cdef double total(self, sentence, bint bos, bint eos, Py_ssize_t* tokens) except? 1:
        cdef int32_t ids[SHORT_IDS]
        cdef Py_ssize_t size = self.encode(sentence, bos, eos, ids)
        if size == TOO_LONG:
            scored = self.long_sentence(sentence, bos, eos)
            tokens[0] = len(scored.ids) - 1
            return scored.log_probs.sum()
        tokens[0] = size - 1
        return self.queries.scorer.score_run(ids, size, NULL, NULL)

    def score(self, sentence, bint bos=True, bint eos=True):
        """The log10 probability of a sentence."""
        cdef Py_ssize_t tokens
        return self.total(sentence, bos, eos, &tokens)

    def perplexity(self, sentence):
        cdef Py_ssize_t tokens = 0
        cdef double total = self.total(sentence, True, True, &tokens)
        return pow(10, -total / tokens)

    def full_scores(self, sentence, bint bos=True, bint eos=True):
        """For each token: its log10 probability, the length of the n-gram that matched, and whether it is unknown."""
        cdef int32_t ids[SHORT_IDS]
        cdef double log_probs[SHORT_IDS]
        cdef uint8_t orders[SHORT_IDS]
        cdef Py_ssize_t i, size = self.encode(sentence, bos, eos, ids)
        if size == TOO_LONG:
            scored = self.long_sentence(sentence, bos, eos)
            return zip(scored.log_probs[1:].tolist(), scored.orders[1:].tolist(), scored.is_unknown()[1:].tolist())
        self.queries.scorer.score_run(ids, size, log_probs, orders)
        return iter([(log_probs[i], orders[i], self.is_unknown(ids[i])) for i in range(1, size)])

    cdef inline bint is_unknown(self, int32_t word) noexcept:
        return word == UNLISTED or word == self.queries.framing.unknown_id

    cdef inline int32_t word_id(self, word) except -1:
        cdef Queries queries = self.loaded()
        if not isinstance(word, bytes):
            return queries.word_id(word)
        if queries.is_plain:
            return queries.id_of_bytes(<bytes>word, len(word))
        return queries.word_id(word.decode(errors="replace"))

    cdef inline Step step(self, State in_state, int32_t word, State out_state) except *:
        cdef Step step
        out_state.history = self.queries.step(self.empty if in_state.history is None else in_state.history, word, &step)
        return Step(NEVER, step.order) if word == self.queries.framing.start_id else step

    def BeginSentenceWrite(self, State state not None):
        state.history = self.start

    def NullContextWrite(self, State state not None):
        state.history = None

    def BaseScore(self, State in_state not None, word, State out_state not None):
        """The log10 probability of `word` after `in_state`. The two states may be the same object."""
        return self.step(in_state, self.word_id(word), out_state).log_prob

    def BaseFullScore(self, State in_state not None, word, State out_state not None):
        cdef int32_t word_id = self.word_id(word)
        cdef Step step = self.step(in_state, word_id, out_state)
        cdef FullScoreReturn result = FullScoreReturn.__new__(FullScoreReturn)
        result.log_prob, result.ngram_length, result.oov = step.log_prob, step.order, self.is_unknown(word_id)
        return result

    def __contains__(self, word):
        cdef bytes text = word if isinstance(word, bytes) else text_of(word).encode()
        return not self.is_unknown(self.loaded().id_of_bytes(text, len(text)))


cdef inline str text_of(text):
    if not isinstance(text, str):
        raise TypeError(f"expected a string or bytes, not {type(text).__name__}")
    return str(text)
