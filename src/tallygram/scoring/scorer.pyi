"""Types for scorer.pyx, which has the base class of all scorers and the `State` that they hand to users."""

from tallygram.formats.models import StoredModel
from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime.arrays import Bytes, Floats, WordIds
from tallygram.text.words.vocabulary import Vocabulary

HAS_BOUNDS_CHECKS: bool

class State:
    """What a model remembers of a history, which is all that it needs to score the next token.

    States come from `Model.start` and `Model.advance`. They are immutable and hashable, and can be pickled. Two equal
    states give the same score to every continuation, so a search can merge their hypotheses. A state works only with
    the model that made it, or with another copy of that model.

    Example:
        >>> import tallygram as tg
        >>> model = tg.train(["the cat sat", "the dog sat"], order=2, method="witten-bell")
        >>> _, after_cat = model.advance(model.start(), "cat")
        >>> _, after_dog = model.advance(model.start(), "dog")
        >>> after_cat == after_dog
        False
        >>> model.advance(after_cat, "sat")[1] == model.advance(after_dog, "sat")[1]  # A bigram keeps one word.
        True
    """

    def __hash__(self) -> int: ...

class Scorer:
    vocabulary: Vocabulary
    settings: ModelSettings
    stored: StoredModel | None
    order: int
    state_size: int
    def content_hash(self) -> int: ...
    def score_ids(self, ids: WordIds, *, step_by_step: bool = False) -> tuple[Floats, Bytes]: ...
    def score_each(self, state: State, words: WordIds) -> Floats: ...
