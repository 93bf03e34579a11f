from collections.abc import Iterator, Sequence
from typing import Any, overload

from numpy.typing import NDArray

from tallygram.scoring.scorer import State

class States:
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, chosen: int) -> State: ...
    @overload
    def __getitem__(self, chosen: slice | Sequence[int] | NDArray[Any]) -> States: ...
    def __iter__(self) -> Iterator[State]: ...
