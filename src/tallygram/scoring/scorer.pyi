from tallygram.formats.models import StoredModel
from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime.arrays import Bytes, Floats, WordIds
from tallygram.text.words.vocabulary import Vocabulary

HAS_BOUNDS_CHECKS: bool

class State:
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
