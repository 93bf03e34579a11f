"""The moving step of a counting sort, for items that are some words and a value, and passes over sorted n-grams."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from tallygram.runtime.native cimport check_index, id_t, prefetch, row_t


def scatter(
    const id_t[:] keys, row_t[::1] cursors, const id_t[:, :] words, const row_t[::1] values, id_t[:, ::1] words_out,
    row_t[::1] values_out
):
    """Put each item where its key's cursor points, and move that cursor on. An item's words lie side by side."""
    cdef Py_ssize_t i, at, size = keys.shape[0], item_bytes = words.shape[1] * sizeof(id_t)
    cdef char* out = <char*>&words_out[0, 0] if item_bytes and size else NULL
    with nogil:
        for i in range(size):
            prefetch(&cursors[keys[min(i + 48, size - 1)]])
            at = cursors[keys[min(i + 16, size - 1)]]
            prefetch(&values_out[at])
            if item_bytes:
                prefetch(out + (at + 1) * item_bytes - 1)
            at = cursors[keys[i]]
            cursors[keys[i]] = at + 1
            values_out[at] = values[i]
            if item_bytes:
                check_index(at, words_out.shape[0])
                copy_few(out + at * item_bytes, <const char*>&words[i, 0], item_bytes)


def mark_changes(const int32_t[:, ::1] ngrams, uint8_t[::1] differs):
    """Whether each n-gram but the last differs from the next."""
    cdef Py_ssize_t i, place
    cdef int32_t bits
    with nogil:
        for i in range(ngrams.shape[0] - 1):
            bits = 0
            for place in range(ngrams.shape[1]):
                bits |= ngrams[i, place] ^ ngrams[i + 1, place]
            differs[i] = bits != 0


def find_sorted(const int32_t[:, ::1] ngrams, int64_t row, const int32_t[:, :] wanted, int64_t[::1] out):
    """The row of each wanted n-gram, or -1. Both are sorted, and none is before `row`. No branch depends on a word."""
    cdef Py_ssize_t width = wanted.shape[1]
    with nogil:
        if width == 2:  # the compiler unrolls each of the common widths
            merge(ngrams, row, wanted, out, 2)
        elif width == 3:
            merge(ngrams, row, wanted, out, 3)
        elif width == 4:
            merge(ngrams, row, wanted, out, 4)
        else:
            merge(ngrams, row, wanted, out, width)


cdef inline void merge(
    const int32_t[:, ::1] ngrams, int64_t row, const int32_t[:, :] wanted, int64_t[::1] out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i = 0, place
    cdef int64_t word, other, bits, is_before
    while i < wanted.shape[0] and row < ngrams.shape[0]:
        is_before = bits = 0
        for place in reversed(range(width)):
            word, other = ngrams[row, place], wanted[i, place]
            is_before, bits = word - other + is_before >> 63, bits | word ^ other  # -1 or 0, as a subtraction borrows
        out[i] = row | -<int64_t>(bits != 0)
        row, i = row - is_before, i + 1 + is_before
    for i in range(i, wanted.shape[0]):
        out[i] = -1


cdef inline void copy_few(char* out, const char* source, Py_ssize_t size) noexcept nogil:
    """Two moves of a fixed size, which may overlap, are far quicker than a call."""
    if size > 32:
        memcpy(out, source, size)
    elif size >= 16:
        copy_ends(out, source, size, 16)
    elif size >= 8:
        copy_ends(out, source, size, 8)
    elif size >= 4:
        copy_ends(out, source, size, 4)
    else:
        out[0], out[size >> 1], out[size - 1] = source[0], source[size >> 1], source[size - 1]


cdef inline void copy_ends(char* out, const char* source, Py_ssize_t size, int part) noexcept nogil:
    memcpy(out, source, part)
    memcpy(out + size - part, source + size - part, part)
