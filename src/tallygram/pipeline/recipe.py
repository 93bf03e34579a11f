"""What a training run is asked to make."""

from dataclasses import dataclass

from tallygram.smoothing.cutoffs import Cutoffs
from tallygram.smoothing.method import Method
from tallygram.text.encode import KeptText, Reading

_SCRATCH_FORMAT = 1  # of the files that a run leaves for resuming


@dataclass(frozen=True)
class Recipe:
    """All that decides the model, apart from the text."""

    order: int
    reading: Reading
    method: Method
    cutoffs: Cutoffs | None
    dev: KeptText | None
    max_ngrams: int | None = None

    @property
    def identity(self) -> object:
        reading = self.reading
        options = (
            self.order,
            str(reading.tokenizer),
            reading.unk,
            reading.rules.closed,
            bool(self.cutoffs),
            bool(self.dev),
            bool(self.max_ngrams),
        )
        return _SCRATCH_FORMAT, options, self.method.description()
