"""Writing a model file while its higher orders are still being estimated, so that the disk does not wait for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.own_files import FileStart, model_shapes
from tallygram.io.output import partial_output
from tallygram.ngrams.index import pages_for
from tallygram.runtime import progress
from tallygram.runtime.arrays import Integers

_SLICE_BYTES = 1 << 24  # slices that end at its multiples let the system cache the file in huge pages

WriteArray = Callable[[str, NDArray[Any]], None]


@contextmanager
def writing_early(path: str, start: FileStart, sizes: list[int], spans: list[Integers]) -> Iterator[WriteArray]:
    """A call to make with each array of a plain layout, once that array is final. `spans` are those of its indexes."""
    from concurrent.futures import Future, ThreadPoolExecutor

    shapes, pending = model_shapes(sizes, dict(enumerate(map(pages_for, spans), 2))), list[Future[int]]()
    with partial_output(path) as (partial, sync), ThreadPoolExecutor(1) as background:
        owner = start.joint_file(partial, shapes)

        def write_slice(name: str, first: int, data: NDArray[np.uint8]) -> int:
            owner.add([owner.file.write(name, first, data)])
            sync()
            return len(data)

        def write_array(name: str, array: NDArray[Any]) -> None:
            data, offset = array.view(np.uint8), owner.file.extents[name].start
            for first in range(-(offset % _SLICE_BYTES), len(data), _SLICE_BYTES):
                part = data[max(first, 0) : first + _SLICE_BYTES]
                pending.append(background.submit(write_slice, name, max(first, 0), part))

        try:
            yield write_array
            with progress.stage("Writing", sum(len(owner.file.extents[name]) for name in shapes)) as advance:
                for written in pending:
                    advance(written.result())
        finally:
            background.shutdown(cancel_futures=True)
        owner.finish()
