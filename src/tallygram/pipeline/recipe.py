"""What a training run is asked to make."""

from dataclasses import dataclass

from tallygram.smoothing.estimate import Estimation
from tallygram.smoothing.method import describe_method
from tallygram.smoothing.tuning.tunable import must_tune
from tallygram.text.encode import KeptText, Reading

_SCRATCH_FORMAT = 3  # of the files that a run leaves for resuming


@dataclass(frozen=True, kw_only=True)
class Recipe(Estimation):
    """All that decides the model, apart from the text."""

    order: int
    reading: Reading
    dev: KeptText | None
    only_counts: bool = False  # whether the run ends with the counts, which its method must then leave raw

    @property
    def is_tuned(self) -> bool:
        return bool(self.dev) or must_tune(self.method)

    @property
    def identity(self) -> object:
        """What must be the same for a run to resume from another's files. The text and its words are compared later."""
        reading, uses = self.reading, [bool(each) for each in (self.cutoffs, self.dev, self.max_ngrams)]
        words = (str(reading.tokenizer), reading.unk, reading.rules.closed)
        return _SCRATCH_FORMAT, self.order, words, uses, describe_method(self.method)
