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
    cdef Probe probes[MAX_PROBES]
    cdef Py_ssize_t i, start = 0, stop, size = out.shape[0]
    cdef int count, j
    cdef bint repeats
    set_order_rows(&level, level_words, level_starts, index, vocabulary_size)
    with nogil:
        while start < size:
            stop, count = min(start + MAX_PROBES, size), 0
            for i in range(start, stop):
                prefetch_cell(&level.starts, histories[min(i + 32, size - 1)])
                # In sorted n-grams most searches repeat the one before.
                repeats = i > 0 and histories[i] == histories[i - 1] and words[i] == words[i - 1]
                out[i] = NO_ROW - repeats
                if not repeats and 0 <= histories[i] < level.starts.size - 1:
                    probes[count].word, probes[count].label = words[i], i - start
                    count += aim(probes + count, &level, histories[i])
            run_probes(probes, count)
            for j in range(count):
                out[start + probes[j].label] = found_row(probes + j)
            for i in range(start, stop):
                out[i] = out[i - (out[i] < NO_ROW)]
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
