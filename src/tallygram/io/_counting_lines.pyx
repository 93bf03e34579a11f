"""Counting line feeds 64 bytes at a time, which is quicker than `bytes.count`."""

from libc.stdint cimport uint8_t

from tallygram.runtime.native cimport bytes_among, count_ones


def count_lines(bytes data):
    """Return the number of line feeds in `data`."""
    cdef const uint8_t* text = data
    cdef Py_ssize_t at, lines = 0, size = len(data)
    for at in range(0, size - 63, 64):
        lines += count_ones(bytes_among(text + at, c"\n", 0, c"\n"))
    for at in range(size - size % 64, size):
        lines += text[at] == c"\n"
    return lines
