"""One method at one order in a comparison, and how it did."""

from dataclasses import dataclass

TrialKey = tuple[str, int, int]  # the method, the order and the training tokens


@dataclass(frozen=True)
class Trial:
    method: str
    order: int
    training_tokens: int
    perplexity: float | None  # None for stupid backoff, whose scores are not probabilities
    ngrams: int
    bytes: int
    seconds: float  # of CPU time, for tuning and estimating
    parameters: dict[str, object]

    @property
    def key(self) -> TrialKey:
        return self.method, self.order, self.training_tokens
