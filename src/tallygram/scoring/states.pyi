"""Types for states.pyx, which holds many states in one object."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Floats, WordIds
from tallygram.scoring.scorer import Scorer, State

class States:
    """An immutable sequence of states, as `Model.advance_batch` returns it.

    Index it like a one-dimensional NumPy array. An integer gives one `State`. A slice, a list of indexes or a mask
    gives `States`, so a beam search can select its survivors in one step.

    Example:
        >>> import tallygram as tg
        >>> model = tg.train(["the cat sat", "the dog sat"], order=2, method="witten-bell")
        >>> _, states = model.advance_batch([model.start()] * 3, ["the", "cat", "dog"])
        >>> survivors = states[[2, 0, 0]]
        >>> len(survivors), survivors[0] == states[2]
        (3, True)
    """

    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, chosen: int) -> State: ...
    @overload
    def __getitem__(self, chosen: slice | Sequence[int] | NDArray[Any]) -> States: ...
    def __iter__(self) -> Iterator[State]: ...

def start_cells(scorer: Scorer, bos: bool) -> NDArray[np.int64]: ...
def states_in_cells(scorer: Scorer, cells: NDArray[np.int64]) -> States: ...
def advance_cells(scorer: Scorer, cells: NDArray[np.int64], words: WordIds) -> tuple[Floats, NDArray[np.int64]]: ...
