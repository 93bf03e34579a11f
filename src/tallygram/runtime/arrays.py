"""The kinds of array that the package passes around."""

import math
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
WordIds: TypeAlias = NDArray[np.int32]
NarrowIds: TypeAlias = NDArray[np.integer[Any]]  # word ids of an `id_type`
Integers: TypeAlias = NDArray[np.signedinteger[Any]]  # rows, positions or counts, as wide as they need
Logs: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Slots: TypeAlias = NDArray[np.uint32]
Floats: TypeAlias = NDArray[np.float64]
Scalar = TypeVar("Scalar", bound=np.generic)

NARROW_LIMIT = 2**31 - 1


def integer_type(largest: int) -> type[np.signedinteger[Any]]:
    """The narrower of the two integer types that holds `largest`."""
    return np.int32 if largest <= NARROW_LIMIT else np.int64


def id_type(vocabulary_size: int) -> np.dtype[np.integer[Any]]:
    """The narrowest type for word ids, where many copies of them are moved about."""
    return np.dtype(np.uint8 if vocabulary_size <= 2**8 else np.uint16 if vocabulary_size <= 2**16 else np.int32)


class Column(Protocol):
    """An array, or a field of packed rows. A slice of either is a plain array, and `column[:]` is all of it."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: Any, /) -> Any: ...


class GrowingArray(Generic[Scalar]):
    """Collects parts without holding them all twice. Spare room is never touched, so it takes no memory."""

    def __init__(
        self, dtype: "type[Scalar] | np.dtype[Scalar]", expected: int = 0, item_shape: tuple[int, ...] = ()
    ) -> None:
        self._array: NDArray[Scalar] = np.empty((expected, *item_shape), dtype)
        self.size = 0

    def append(self, part: NDArray[Scalar]) -> slice:
        """Returns where the part went."""
        places = slice(self.size, self.size + len(part))
        if places.stop > len(self._array):
            full, self._array = self.array, np.empty((2 * places.stop, *self._array.shape[1:]), self._array.dtype)
            self._array[: self.size] = full
        self._array[places], self.size = part, places.stop
        return places

    @property
    def array(self) -> NDArray[Scalar]:
        return self._array[: self.size]

    def take(self) -> NDArray[Scalar]:
        """Hand the array over, and start afresh."""
        array, self._array, self.size = self.array, self._array[:0].copy(), 0
        return array


def linear(logs: Logs | Floats) -> Floats:
    """10 ** logs, in double precision."""
    with np.errstate(over="ignore"):
        return np.exp(np.multiply(logs, math.log(10), dtype=np.float64))


def probability(log: float) -> float:
    """10 ** log, without the OverflowError that a damaged file could cause."""
    return math.pow(10, min(log, 300))
