"""The moving step of a counting sort."""

from libc.stdint cimport int32_t

from tallygram._native cimport prefetch, row_t


def scatter(const int32_t[::1] keys, row_t[::1] cursors, const row_t[::1] values, row_t[::1] out):
    """Put each value where its key's cursor points, and move that cursor on."""
    cdef Py_ssize_t i, size = keys.shape[0]
    with nogil:
        for i in range(size):
            prefetch(&cursors[keys[min(i + 48, size - 1)]])
            prefetch(&out[cursors[keys[min(i + 16, size - 1)]]])
            out[cursors[keys[i]]] = values[i]
            cursors[keys[i]] += 1


def scatter_pairs(
    const int32_t[::1] keys, row_t[::1] cursors, const row_t[::1] firsts, const row_t[::1] seconds,
    row_t[::1] firsts_out, row_t[::1] seconds_out
):
    """The same for two columns of values."""
    cdef Py_ssize_t i, at, size = keys.shape[0]
    with nogil:
        for i in range(size):
            prefetch(&cursors[keys[min(i + 48, size - 1)]])
            at = cursors[keys[min(i + 16, size - 1)]]
            prefetch(&firsts_out[at])
            prefetch(&seconds_out[at])
            at = cursors[keys[i]]
            cursors[keys[i]] = at + 1
            firsts_out[at], seconds_out[at] = firsts[i], seconds[i]
