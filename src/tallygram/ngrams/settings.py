"""What a model or a set of counts knows about itself, apart from its n-grams."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from tallygram.runtime.errors import UsageError
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.vocabulary_rules import MappedWords
from tallygram.text.words.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from tallygram.text.encode import Reading


@dataclass(frozen=True)
class UnseenRule:
    """What a word gets after a history that was never seen.

    "back off" gives its probability after the shorter history; "scale" gives that times `factor`, as for any
    word that does not follow a history; "uniform" gives 1 / V, and no history ever leans on a shorter one.
    """

    kind: Literal["back off", "scale", "uniform"] = "back off"
    factor: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in ("back off", "scale", "uniform") or not 0 <= self.factor <= 1:
            raise ValueError("an unknown rule for unseen histories")
        if self.kind != "scale" and self.factor != 1:
            raise ValueError("a factor in a rule that has none")

    @property
    def is_normalized(self) -> bool:
        return self.kind != "scale"

    @property
    def is_uniform(self) -> bool:
        return self.kind == "uniform"

    @property
    def gives_scores(self) -> bool:
        """Whether the model's numbers are only scores, as those of stupid backoff are, and not probabilities."""
        return self.kind == "scale" and self.factor > 0

    def require_normalized(self, action: str) -> None:
        if not self.is_normalized:
            reason = (
                "stupid backoff gives scores, not probabilities, and applies its factor after unseen histories too"
                if self.factor
                else "maximum likelihood gives 0 after an unseen history, which back-off weights cannot express"
            )
            raise UsageError(f"cannot {action}: {reason}. Use a smoothed method, such as modified-kneser-ney")


@dataclass(frozen=True, kw_only=True)
class TextSettings:
    """How text became the words. The defaults are what a reader assumes of a file that does not say."""

    tokenizer: Tokenizer | None = None  # None where the source did not say; text is then split at white space
    unk: str = UNKNOWN  # another spelling of <unk>, in text and in export


@dataclass(frozen=True, kw_only=True)
class ModelSettings(TextSettings):
    method: dict[str, Any] | None = None  # its name and parameters, where known
    unseen: UnseenRule = field(default_factory=UnseenRule)
    quantized: bool = False  # whether the values have been through a compact file
    unknown_words: float = 1  # how many words <unk> stands for; each gets an equal share of its probability
    training_words: int | None = None  # known only for a model that has just been trained
    # The fraction of unknown words that the training text predicts for more text of its kind, where that is known.
    expected_unknown_rate: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.unknown_words < math.inf:
            raise ValueError("its number of unknown words makes no sense")
        if self.expected_unknown_rate is not None and not 0 <= self.expected_unknown_rate <= 1:
            raise ValueError("its expected rate of unknown words makes no sense")


@dataclass(frozen=True, kw_only=True)
class CountSettings(TextSettings):
    closed: bool = False  # whether the vocabulary is closed, so that there is no <unk> to predict
    cut_off: bool = False  # whether rare n-grams have been removed
    mapped: MappedWords = field(default_factory=MappedWords)

    @classmethod
    def of(cls, reading: "Reading", mapped: MappedWords) -> "CountSettings":
        """For the counts of a text that was read in this way."""
        return cls(tokenizer=reading.tokenizer, unk=reading.unk, closed=reading.rules.closed, mapped=mapped)
