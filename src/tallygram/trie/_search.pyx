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


def fill_index(level_words, level_starts, int64_t vocabulary_size, const int64_t[::1] histories, uint32_t[::1] index):
    """Enter the followers of these histories. One that finds no free slot is left to the binary search."""
    cdef Level level
    cdef Probe followers
    cdef Py_ssize_t i
    cdef int64_t place
    cdef int32_t later
    cdef uint64_t hash, slot
    set_level(&level, level_words, level_starts, index.base, vocabulary_size)
    with nogil:
        for i in range(histories.shape[0]):
            if not aim(&followers, &level, histories[i]):
                continue
            for place in range(followers.span):
                later = word_at(&level, followers.row + min(place + 16, followers.span - 1))
                prefetch(level.index + home_slot(&level, follower_hash(followers.row, later)))
                hash = follower_hash(followers.row, word_at(&level, followers.row + place))
                slot = home_slot(&level, hash)
                for _ in range(<int>MAX_SLOTS_TRIED):
                    if index[slot] == 0:
                        index[slot] = fingerprint(&level, hash) | <uint32_t>(place + 1)
                        break
                    slot = next_slot(slot)
