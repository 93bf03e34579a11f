"""The numbers that steer the search."""

from dataclasses import dataclass
from numbers import Real

from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError, option

# A start for wav2vec2 and a word model of order 3 or more. `tuned` finds the best weights for a given pair of models.
DEFAULT_BEAM, DEFAULT_LM_WEIGHT, DEFAULT_WORD_BONUS = 100, 2.5, 2.0
# An unknown word's share of <unk> already makes it a rare word, so its letters need only deter words from running on.
DEFAULT_LETTER_COST = 0.5
DEFAULT_PHRASE_WEIGHT = 0.1  # which takes only 0.05 from the log10 probability of any other word
_LARGEST_WEIGHT = 1000  # far beyond any use, and small enough that no score overflows


@dataclass(frozen=True)
class SearchSettings:
    beam: int
    lm_weight: float
    word_bonus: float
    letter_cost: float

    def __post_init__(self) -> None:
        check_count("beam", self.beam)
        for name, least in (("lm_weight", 0), ("word_bonus", -_LARGEST_WEIGHT), ("letter_cost", 0)):
            value = getattr(self, name)
            if not isinstance(value, Real) or not least <= float(value) <= _LARGEST_WEIGHT:
                raise UsageError(f"{option(name)} must be a number from {least} to {_LARGEST_WEIGHT}, not {value!r}")


def check_count(name: str, count: object) -> None:
    whole_number(count, option(name), most=2**31 - 1)


def check_share(name: str, share: object) -> None:
    if not isinstance(share, Real) or not 0 < float(share) < 1:
        raise UsageError(f"{option(name)} must be above 0 and below 1, not {share!r}")
