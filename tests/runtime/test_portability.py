"""The calls that differ between systems: releasing mapped pages, and matrix products."""

import ast
import ctypes
import mmap

import numpy as np

from tallygram.runtime.arrays import matmul
from tallygram.runtime.pages import release_pages
from tests.helpers import PROJECT
from tests.systems import not_under_wine, only_on_windows

SIZE = 32 << 20


def mapped_ones(folder):
    """Return an array of SIZE ones that is a view of a mapped file."""
    (folder / "ones").write_bytes(b"\1" * SIZE)
    with open(folder / "ones", "rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


@not_under_wine("keeps no working set, so VirtualUnlock releases nothing")
def test_released_pages_leave_resident_memory_and_keep_their_content(tmp_path):
    import psutil

    ones = mapped_ones(tmp_path)
    assert ones.min() == 1
    before = psutil.Process().memory_info().rss
    release_pages(ones[5:9])
    assert before - psutil.Process().memory_info().rss > 0.9 * SIZE
    assert ones.min() == 1


@only_on_windows("VirtualUnlock")
def test_windows_is_asked_to_release_the_whole_mapping(tmp_path, monkeypatch):
    ones, calls, unlock = mapped_ones(tmp_path), [], ctypes.windll.kernel32.VirtualUnlock

    def recording(address, size):
        calls.append((address.value, size.value))
        return unlock(address, size)

    monkeypatch.setattr(ctypes.windll.kernel32, "VirtualUnlock", recording)
    release_pages(ones[5:9])
    assert calls == [(ones.ctypes.data, SIZE)]
    assert ones.min() == 1


def test_a_matrix_product_does_not_warn_of_the_processors_flags():
    assert matmul(np.full((2, 2), 1e300), np.full(2, 1e300)).tolist() == [np.inf, np.inf]


def test_numpy_products_go_through_matmul():
    source = PROJECT / "src" / "tallygram"
    files = [path for path in source.rglob("*.py") if "torch" not in path.relative_to(source).parts]
    with_operator = [
        path.name
        for path in files
        if any(isinstance(node, ast.MatMult) for node in ast.walk(ast.parse(path.read_bytes())))
    ]
    assert with_operator == []
