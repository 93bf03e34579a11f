"""The result of one method at one order in a comparison."""

from dataclasses import dataclass

TrialKey = tuple[str, int, int]  # The method's label, the order, and the number of training tokens.


@dataclass(frozen=True)
class Trial:
    """One model of a `Comparison`, and how it did on the test text.

    Attributes:
        method: The method's label, such as "kneser-ney".
        order: The order of the model.
        training_tokens: The number of tokens that the model was trained on, including each `</s>`.
        perplexity: The perplexity on the test text. It is None for stupid backoff, whose scores are not probabilities.
        ngrams: The number of n-grams in the model.
        bytes: The size of the model's arrays, which is about the size of its file.
        seconds: The CPU time that tuning and estimating took.
        parameters: The method's name and its parameters after tuning, as in `Model.method`.
    """

    method: str
    order: int
    training_tokens: int
    perplexity: float | None
    ngrams: int
    bytes: int
    seconds: float
    parameters: dict[str, object]

    @property
    def key(self) -> TrialKey:
        """The method, the order and the training tokens, which together identify the trial in its comparison."""
        return self.method, self.order, self.training_tokens
