"""Checking an acoustic model's output, and reading it from NumPy's files."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tallygram.decoding.labels import Label
from tallygram.io.files import PathName
from tallygram.io.opening import open_input
from tallygram.runtime.errors import InputError, UsageError, counted, option, quoted, warn

Frames: TypeAlias = NDArray[np.float32]

_SUM_TOLERANCE = 0.01  # of a frame of probabilities, which may have been rounded to 16 bits
_TELLING_FRAMES = 100  # two seconds of speech, in which no letter holds most frames
_NUMPY_SIGNATURES = (b"\x93NUMPY", b"PK")  # of .npy and .npz


def as_frames(emissions: ArrayLike, labels: Sequence[Label], what: str = "the emissions") -> Frames:
    """Logits or log probabilities as the search takes them. A frame of probabilities becomes their logarithms."""
    try:
        array = np.asarray(emissions)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"NumPy cannot view {what} as an array ({error}). For a PyTorch tensor, give tensor.detach().float().cpu()"
        ) from None
    _check_shape(array, len(labels), what)
    with np.errstate(over="ignore"):
        frames = np.ascontiguousarray(array, np.float32)
    winners = frames.argmax(axis=1)  # NaN counts as the largest
    tops = frames[np.arange(len(frames)), winners]
    if (is_faulty := np.isnan(tops) | (tops == np.inf)).any():
        frame = int(is_faulty.argmax())
        fault = "NaN" if np.isnan(tops[frame]) else "infinity"
        raise InputError(
            f"frame {frame} of {what} holds {fault}. Check the acoustic model: half precision can overflow, and "
            f"audio that is silent or too short can give NaN"
        )
    bottoms = frames.min(axis=1)
    is_speech = bottoms < tops  # a frame whose columns are all equal is padding, which the search passes over
    if np.count_nonzero(is_speech) >= _TELLING_FRAMES:
        _check_blank(winners[is_speech], labels, what)
    if (are_positive := is_speech & (bottoms >= 0)).any():
        with np.errstate(all="ignore"):
            # Probabilities sum to less than 1 if the small ones were rounded or cut to zero.
            are_probs = are_positive & (frames.sum(axis=1) < 1 + _SUM_TOLERANCE)
            frames = np.where(are_probs[:, None], np.log(frames), frames)
    return frames


def _check_shape(array: NDArray[np.generic], columns: int, what: str) -> None:
    if not np.can_cast(array.dtype, np.longdouble) or array.dtype == bool:
        raise UsageError(f"{what} must be an array of logits or log probabilities, not of type {array.dtype}")
    if array.ndim != 2:
        advice = ". That looks like a batch: give one utterance of it, or use decode_batch" if array.ndim == 3 else ""
        raise UsageError(f"{what} must have the shape (frames, {columns} labels), not {array.shape}{advice}")
    if array.shape[1] != columns:
        advice = "Give all the labels of the acoustic model that made them, with its blank and any added tokens"
        if array.shape[1] == columns + 1:
            advice += f". If the last column is a blank that has no label, give {option('blank', columns)}"
        elif array.shape[1] == columns - 1:
            advice = f"A {option('blank')} just past the last label adds one; leave it out if the blank has a label"
        elif array.shape[0] == columns:
            advice = "If the labels are the rows, transpose the array"
        raise UsageError(f"there are {counted(array.shape[1], 'column')} in {what}, but {columns} labels. {advice}")


def _check_blank(winners: NDArray[np.intp], labels: Sequence[Label], what: str) -> None:
    """The blank wins more frames than any letter, so a letter that wins most of them is the blank by another name."""
    wins = np.bincount(winners)
    column = int(wins.argmax())
    if labels[column].letters and 2 * wins[column] > len(winners):
        warn(
            f"the label {quoted(labels[column].letters)}, in column {column}, is the most probable in most frames of "
            f"{what}, as only a blank should be. Check the order of the labels, or give {option('blank', column)}"
        )


def read_emissions(paths: Iterable[PathName]) -> Iterator[tuple[str, NDArray[np.generic]]]:
    """Each utterance of .npy and .npz files, or of folders of them, with a name for messages."""
    for path in paths:
        files = [path]
        if os.path.isdir(path):
            files = sorted((each for each in Path(path).glob("*.np[yz]") if each.name[0] != "."), key=_natural_order)
            if not files:
                raise InputError(f"{os.fspath(path)} holds no .npy or .npz file")
        for file in files:
            for name, array in _arrays_in(file):
                if array.ndim == 3:
                    yield from ((f"{name}[{number}]", each) for number, each in enumerate(array))
                else:
                    yield name, array


def _arrays_in(path: PathName) -> Iterator[tuple[str, NDArray[np.generic]]]:
    with open_input(path) as opened:
        if not opened.head.startswith(_NUMPY_SIGNATURES):
            raise opened.wrong_kind("is not a .npy or .npz file, as numpy.save and numpy.savez write them")
        file = opened.raw if os.path.isfile(path) and not opened.is_compressed else io.BytesIO(opened.stream.read())
        file.seek(0)
        try:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                yield opened.name, content
                return
            with content:
                keys = content.files
                for key in sorted(keys, key=int) if all(map(str.isdecimal, keys)) else keys:
                    if not isinstance(array := content[key], np.ndarray):
                        raise ValueError(f"{key} is no array")
                    yield f"{opened.name}[{key}]", array
        except (InputError, MemoryError):
            raise
        except Exception as error:  # NumPy, zipfile and zlib each have error classes of their own
            raise InputError(
                f"cannot read {opened.name} ({error}). Save one array of numbers for each utterance, with numpy.savez"
            ) from None


def _natural_order(path: PathName) -> list[str | int]:
    """Puts 2.npy before 10.npy."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", os.fspath(path))]
