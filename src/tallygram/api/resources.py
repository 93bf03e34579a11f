"""What one call may use: memory, a scratch folder and perhaps a cluster."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallygram.memory import Budget, vocabulary_bytes
from tallygram.parallel import Workers


@dataclass(frozen=True)
class Resources:
    budget: Budget
    scratch_parent: Path
    client: Any = None  # a Dask client, or a scheduler's address or file

    def workers(self, threads: int | None) -> Workers:
        return Workers(self.budget.threads(Workers(threads).threads))

    def spare(self, size: int, words: int, workers: Workers) -> int:
        """The bytes left beside so many more and a vocabulary of so many words; negative if those do not fit."""
        return self.budget.free(workers.threads) - vocabulary_bytes(words, 0) - size
