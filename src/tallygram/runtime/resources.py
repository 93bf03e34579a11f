"""What one call may use: memory, a scratch folder and perhaps a cluster."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallygram.runtime import parallel
from tallygram.runtime.budget import Budget, vocabulary_bytes


@dataclass(frozen=True)
class Resources:
    budget: Budget
    scratch_parent: Path
    client: Any = None  # a Dask client, or a scheduler's address or file

    def threads(self, wanted: int | None) -> AbstractContextManager[None]:
        return parallel.threads(self.budget.threads(parallel.threads_to_use(wanted)))

    def spare(self, size: int, words: int) -> int:
        """The bytes left beside so many more and a vocabulary of so many words; negative if those do not fit."""
        return self.budget.free(parallel.thread_count()) - vocabulary_bytes(words, 0) - size
