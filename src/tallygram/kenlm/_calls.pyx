"""The calls that a decoder makes for every word, compiled because a Python frame would double their cost."""

cimport cython

from tallygram.scoring.queries cimport Queries
from tallygram.scoring.scorer cimport State as History
from tallygram.scoring.scorer cimport Step

cdef double ZERO = -100  # KenLM's logarithm for a word that can never come
LOG_ZERO = ZERO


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

    def __eq__(self, other):
        return self.key() == (<State>other).key() if isinstance(other, State) else NotImplemented

    def __hash__(self):
        return hash(self.key())

    def __reduce__(self):
        return type(self), (), {"history": self.key()}

    def __setstate__(self, state):
        self.history = state["history"]


cdef class WordCalls:
    cdef readonly int order
    cdef Queries queries
    cdef History empty, start

    def _attach(self, model):
        self.queries, self.order, self.empty, self.start = model, model.order, model.start(False), model.start()

    cdef inline Queries loaded(self):
        if self.queries is None:
            raise TypeError("the model has not been loaded")
        return self.queries

    cdef inline Step step(self, State in_state, word, State out_state) except *:
        cdef Step step
        cdef History history = self.empty if in_state.history is None else in_state.history
        out_state.history = self.loaded().step(history, word.decode() if isinstance(word, bytes) else word, &step)
        return Step(max(step.log_prob, ZERO), step.order)

    def BeginSentenceWrite(self, State state not None):
        state.history = self.start

    def NullContextWrite(self, State state not None):
        state.history = None

    def BaseScore(self, State in_state not None, word, State out_state not None):
        """The log10 probability of `word` after `in_state`. The two states may be the same object."""
        return self.step(in_state, word, out_state).log_prob

    def _score_and_order(self, State in_state not None, word, State out_state not None):
        cdef Step step = self.step(in_state, word, out_state)
        return step.log_prob, step.order

    def __contains__(self, word):
        cdef bytes text = word if isinstance(word, bytes) else (<str?>word).encode()
        cdef int word_id = self.loaded().word_table.find(text, len(text))
        return word_id >= 0 and word_id not in (self.queries.framing.unknown_id, self.queries.word_table.unknown_alias)
