"""Finding many n-grams at once."""

from tallygram._native cimport row_t


def find_followers(level_words, level_starts, const row_t[::1] histories, const int32_t[::1] words, row_t[::1] out):
    """out[i] = the row of words[i] after histories[i], or -1. A negative history has no followers."""
    cdef Level level
    cdef Probe probes[MAX_PROBES]
    cdef Py_ssize_t i, start = 0, stop, size = out.shape[0]
    cdef int count, j
    set_level(&level, level_words, level_starts)
    with nogil:
        while start < size:
            stop, count = min(start + MAX_PROBES, size), 0
            for i in range(start, stop):
                if i + 32 < size:
                    prefetch_followers(&level, histories[i + 32])
                out[i] = NO_ROW
                if 0 <= histories[i] < level.histories and aim(probes + count, &level, histories[i]):
                    probes[count].word, probes[count].label = words[i], i - start
                    count += 1
            run_probes(probes, count)
            for j in range(count):
                out[start + probes[j].label] = found_row(probes + j, &level)
            start = stop
