"""The calls that a decoder makes for every word, compiled because a Python frame would double their cost."""

cimport cython

from tallygram.text.word_table cimport WordTable

cdef double ZERO = -100  # KenLM's logarithm for a word that can never come
LOG_ZERO = ZERO


@cython.no_gc  # it can be in no cycle, and decoders make millions
cdef class State:
    """Mutable, as KenLM's is. A new one is the empty history."""

    cdef public object _history  # the model's own state, or None

    cdef key(self):
        return None if self._history is None or self._history._is_empty else self._history

    def __eq__(self, other):
        return self.key() == (<State>other).key() if isinstance(other, State) else NotImplemented

    def __hash__(self):
        return hash(self.key())

    def __reduce__(self):
        return type(self), (), {"history": self.key()}

    def __setstate__(self, state):
        self._history = state["history"]


cdef class WordScorer:
    cdef readonly int order
    cdef object advance, empty, start
    cdef WordTable table
    cdef int unknown_id

    def _attach(self, model):
        self.order, self.advance, self.table = model.order, model.advance, model.vocabulary.table
        self.empty, self.start, self.unknown_id = model.start(False), model.start(), model.vocabulary.unknown_id

    def BeginSentenceWrite(self, State state not None):
        state._history = self.start

    def NullContextWrite(self, State state not None):
        state._history = None

    def BaseScore(self, State in_state not None, word, State out_state not None):
        """The log10 probability of `word` after `in_state`. The two states may be the same object."""
        cdef double log_prob
        log_prob, out_state._history = self.advance(
            self.empty if in_state._history is None else in_state._history,
            word.decode() if isinstance(word, bytes) else word,
        )
        return max(log_prob, ZERO)

    def __contains__(self, word):
        cdef bytes text = word if isinstance(word, bytes) else (<str?>word).encode()
        if self.table is None:
            raise TypeError("the model has not been loaded")
        cdef int word_id = self.table.find(text, len(text))
        return word_id >= 0 and word_id != self.unknown_id
