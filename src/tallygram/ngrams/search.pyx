"""Finding many n-grams at once and packing rows."""

from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from tallygram.runtime.native cimport row_t

INDEX_THRESHOLD = INDEXED_SPAN
INDEX_PAGE = PAGE_SLOTS


def find_followers(
    level_words, level_starts, const row_t[::1] histories, const int32_t[:] words, row_t[::1] out, index=None,
    int64_t vocabulary_size=0
):
    """out[i] = the row of words[i] after histories[i], or -1. A negative history has no followers."""
    cdef OrderRows level
    cdef int64_t rows[MAX_PROBES + 1]
    cdef int32_t sought[MAX_PROBES]
    cdef int answers[MAX_PROBES]  # for each history, its search; MAX_PROBES stands for none
    cdef Py_ssize_t i, start = 0, stop, size = out.shape[0]
    cdef int64_t history, last_history
    cdef int32_t word, last_word = 0
    cdef int count
    cdef bint is_row
    set_order_rows(&level, level_words, level_starts, index, vocabulary_size)
    cdef uint64_t history_count = level.starts.size - 1 if level.words.size else 0
    with nogil:
        while start < size:
            stop, count, last_history = min(start + MAX_PROBES, size), 0, NO_ROW
            for i in range(start, stop):
                history, word = histories[i], words[i]
                prefetch_cell(&level.starts, history)
                rows[count], sought[count], is_row = history, word, <uint64_t>history < history_count
                # In sorted n-grams most searches repeat the one before.
                count += is_row & ((history != last_history) | (word != last_word))
                answers[i - start], last_history, last_word = count - 1 if is_row else MAX_PROBES, history, word
            find_rows(level, count, rows, sought)
            rows[<int>MAX_PROBES] = NO_ROW
            for i in range(start, stop):
                out[i] = rows[answers[i - start]]
            start = stop


def unpack_bits(const uint8_t[::1] data, int64_t first_bit, int64_t row_bits, int bits, int32_t[::1] out):
    """Read one field of packed rows. `data` ends in eight spare bytes."""
    cdef Py_ssize_t i
    cdef int64_t bit
    cdef uint64_t loaded
    with nogil:
        for i in range(out.shape[0]):
            bit = first_bit + i * row_bits
            check_index((bit >> 3) + 7, data.shape[0])
            memcpy(&loaded, &data[bit >> 3], 8)
            out[i] = loaded >> (bit & 7) & (1ULL << bits) - 1


def pack_bits(const uint64_t[::1] values, int64_t row_bits, int64_t offset, uint8_t[::1] out):
    """Add one field to packed rows. `out` ends in eight spare bytes."""
    cdef Py_ssize_t i
    cdef int64_t bit
    cdef uint64_t bits
    with nogil:
        for i in range(values.shape[0]):
            bit = i * row_bits + offset
            check_index((bit >> 3) + 7, out.shape[0])
            memcpy(&bits, &out[bit >> 3], 8)
            bits |= values[i] << (bit & 7)
            memcpy(&out[bit >> 3], &bits, 8)
