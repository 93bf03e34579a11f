"""The numeric settings of the beam search, with their defaults and their checks."""

from dataclasses import dataclass
from numbers import Real

from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError, option

# These defaults suit wav2vec2 with a word model of order 3 or more. `Decoder.tuned` finds the best weights for a given
# pair of models.
DEFAULT_BEAM = 100
DEFAULT_LM_WEIGHT = 2.5
DEFAULT_WORD_BONUS = 2.0
# The model already scores an unknown word as a rare word. So the cost of its letters need only keep the search from
# running several words together into one unknown word.
DEFAULT_LETTER_COST = 0.5
# Giving the phrases this much takes only 0.05 from the log10 probability of any other word.
DEFAULT_PHRASE_WEIGHT = 0.1
# No speech gains from a beam near this. The search holds several candidates for each hypothesis, so a wider beam could
# take many gigabytes.
WIDEST_BEAM = 1_000_000
_LARGEST_WEIGHT = 1000  # far beyond any use, and small enough that no score overflows


@dataclass(frozen=True)
class SearchSettings:
    """The beam size and the weights of one search. `Decoder` documents each of them."""

    beam: int
    lm_weight: float
    word_bonus: float
    letter_cost: float

    def __post_init__(self) -> None:
        whole_number(self.beam, option("beam"), most=WIDEST_BEAM)
        for name, least in (("lm_weight", 0), ("word_bonus", -_LARGEST_WEIGHT), ("letter_cost", 0)):
            value = getattr(self, name)
            if not isinstance(value, Real) or not least <= float(value) <= _LARGEST_WEIGHT:
                raise UsageError(f"{option(name)} must be a number from {least} to {_LARGEST_WEIGHT}, not {value!r}")


def check_count(name: str, count: object) -> None:
    """Raise a UsageError unless the option `name` is a positive whole number that fits in 32 bits."""
    whole_number(count, option(name), most=2**31 - 1)


def check_fraction(name: str, fraction: object) -> None:
    """Raise a UsageError unless the option `name` is above 0 and below 1."""
    if not isinstance(fraction, Real) or not 0 < float(fraction) < 1:
        raise UsageError(f"{option(name)} must be above 0 and below 1, not {fraction!r}")
