"""Witten-Bell: the lower order gets the share of a history's tokens that were new to it.

P(w | h) = (c(h w) + T(h) P(w | h')) / (c(h) + T(h)), for T(h) distinct followers
"""

from dataclasses import dataclass

from tallygram.smoothing.level import Histories
from tallygram.smoothing.method import Method, Shares


@dataclass(frozen=True)
class WittenBell(Method):
    name = "witten-bell"

    backoff: bool = False

    def lacks_after_cutoffs(self, is_tuned: bool) -> str | None:
        return "the number of distinct words after each history"

    def shares(self, histories: Histories) -> Shares:
        distinct = histories.distinct
        total = histories.total + distinct
        return Shares(own=histories.count / histories.spread(total), weight=distinct / total)
