"""Finding many n-grams at once, and filling the index that speeds this up."""

from tallygram._native cimport row_t

INDEX_THRESHOLD = INDEXED_SPAN
INDEX_PAGE = PAGE_SLOTS


def find_followers(
    level_words, level_starts, const row_t[::1] histories, const int32_t[:] words, row_t[::1] out
):
    """out[i] = the row of words[i] after histories[i], or -1. A negative history has no followers."""
    cdef Level level
    cdef Probe probes[MAX_PROBES]
    cdef Py_ssize_t i, start = 0, stop, size = out.shape[0]
    cdef int count, j
    cdef bint repeats
    set_level(&level, level_words, level_starts, None, 0)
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


def fill_index(
    const int32_t[:] words, const int64_t[:, ::1] spans, int64_t vocabulary_size, int64_t pages, int64_t first_page,
    uint32_t[::1] piece
):
    """Enter the rows of these spans that belong in a piece of the index. One that finds no free slot is left out."""
    cdef Level level
    cdef Py_ssize_t i
    cdef int64_t first, row
    cdef uint64_t hash, slot, skipped = first_page * PAGE_SLOTS
    level.index_pages, level.place_mask = pages, place_mask(vocabulary_size)
    with nogil:
        for i in range(spans.shape[0]):
            first = spans[i, 0]
            for row in range(first, spans[i, 1]):
                hash = follower_hash(first, words[min(row + 16, spans[i, 1] - 1)])
                prefetch(&piece[0] + (home_slot(&level, hash) - skipped))
                hash = follower_hash(first, words[row])
                slot = home_slot(&level, hash) - skipped
                if slot >= <uint64_t>piece.shape[0]:
                    continue
                for _ in range(<int>MAX_SLOTS_TRIED):
                    if piece[slot] == 0:
                        piece[slot] = fingerprint(&level, hash) | <uint32_t>(row - first + 1)
                        break
                    slot = next_slot(slot)
