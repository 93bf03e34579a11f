"""What one call may use: threads, memory, a scratch folder and perhaps a cluster."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tallygram.runtime import parallel
from tallygram.runtime.budget import Budget, Memory
from tallygram.runtime.errors import OutputError, option


@dataclass(frozen=True)
class Resources:
    budget: Budget
    scratch_parent: Path  # the folder that scratch files go into
    threads: int
    client: Any = None  # a Dask client, or a scheduler's address or file

    @classmethod
    def of(cls, threads: int | None, memory: Memory, scratch_parent: Path, client: Any = None) -> "Resources":
        """From the user's options. A small budget allows fewer threads."""
        budget = Budget.of(memory)
        return cls(budget, scratch_parent, budget.threads(parallel.threads_to_use(threads)), client)

    def reserving(self, size: int) -> "Resources":
        """With so many more bytes of the budget taken."""
        return replace(self, budget=self.budget.reserving(size))

    def require(self, size: int, purpose: str) -> None:
        """Refuse a budget that the user gave, if so many bytes would leave no room for n-grams."""
        if self.budget.is_given and not self.budget.fits(size, self.threads):
            raise self.budget.refusal(purpose, size)


def scratch_error(folder: Path, error: OSError, need: str = "") -> OutputError:
    """`need` is a sentence that says how much space the run takes there, if that is known."""
    return OutputError(
        f"cannot use the scratch folder {folder}: {error.strerror or error}. {need}"
        f"Free some space there, or choose another folder with {option('temp_dir')}"
    )
