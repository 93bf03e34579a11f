"""Kneser-Ney (1995): absolute discounting, where the lower orders count contexts and not occurrences.

    P(w | h) = (c(h w) - d) / c(h) + d T(h) / c(h) P(w | h'), for T(h) distinct followers

    c(g) = how often g was seen,             at the top order, or if g starts with <s>
    c(g) = how many words were seen before g, otherwise

So a frequent word that follows few others, like "Francisco", gets little of the mass that is passed down.
"""

from dataclasses import dataclass

from tallygram.smoothing.methods.absolute_discounting import AbsoluteDiscounting


@dataclass(frozen=True)
class KneserNey(AbsoluteDiscounting):
    name = "kneser-ney"
    counts = "continuation"
