"""The loops that merge the shards' sorted runs.

merging.py explains runs, and plan.py explains splitters.

Unlike an ordinary merge, this one never compares runs with each other. It goes through the merged rows of one order,
and treats each row as a history of the order above. Comparing the row's last words with the splitters tells which run
holds its followers, and those followers come next in the order above.

A *key* is an n-gram's word ids, packed into bytes as in keys.py.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tallygram.runtime.native cimport check_index, prefetch

ctypedef fused value_t:
    int32_t
    int64_t
    float


def join_starts(
    const uint8_t[::1] stored, const int64_t[:] item_bytes, const int64_t[:] histories, const int64_t[:] first_rows,
    const int64_t[:] end_rows, int32_t[::1] starts
):
    """Fill `starts` with the first row of each history, after slices of several runs have been joined.

    The last item of `starts` receives the total number of rows. The slice of run r has `histories[r]` histories, and
    covers that run's rows from `first_rows[r]` to `end_rows[r]`.

    `stored` has the raw bytes of one integer for each history, run after run. Each integer is the row at which the
    history's followers ended in their own run, before the join. The integers of run r take `item_bytes[r]` bytes each,
    which is 4 or 8.
    """
    cdef Py_ssize_t run, _, at = 0, byte = 0
    cdef int64_t end, rows_before = 0
    cdef int32_t narrow_end
    with nogil:
        starts[0] = 0
        for run in range(histories.shape[0]):
            for _ in range(histories[run]):
                if item_bytes[run] == 4:
                    memcpy(&narrow_end, &stored[byte], 4)
                    end = narrow_end
                else:
                    memcpy(&end, &stored[byte], 8)
                byte += item_bytes[run]
                at += 1
                starts[at] = rows_before + min(end, end_rows[run]) - first_rows[run]
            rows_before += end_rows[run] - first_rows[run]


def take_followers(
    const int32_t[::1] histories, const int32_t[::1] starts, const int32_t[::1] words, const value_t[::1] values,
    int32_t[::1] words_out, value_t[::1] values_out, int32_t[::1] owners
):
    """Copy the followers of each history in `histories`, in turn, to `words_out` and `values_out`.

    The followers of the history with index h are the items of `words` and `values` from `starts[h]` up to `starts[h +
    1]`. For each follower that is copied, `owners` receives that index h.
    """
    cdef Py_ssize_t i, row, at = 0, size = histories.shape[0]
    with nogil:
        for i in range(size if words.shape[0] else 0):
            prefetch(&starts[histories[min(i + 32, size - 1)]])
            row = starts[histories[min(i + 16, size - 1)]]
            prefetch(&words[0] + row)
            prefetch(&values[0] + row)
            for row in range(starts[histories[i]], starts[histories[i] + 1]):
                words_out[at], values_out[at], owners[at] = words[row], values[row], histories[i]
                at += 1


cdef inline int32_t word_in(const uint8_t* key, int position, int width) noexcept nogil:
    """Return the word id at one position of a key, whose words are `width` big-endian bytes each."""
    cdef uint32_t bits
    memcpy(&bits, key + position * width, 4)
    bits = bits << 24 | (bits & 0xFF00U) << 8 | (bits >> 8 & 0xFF00U) | bits >> 24
    return bits >> 8 * (4 - width)


cdef inline bint start_alike(const uint8_t* key, const uint8_t* other, int size) noexcept nogil:
    """Say whether two keys agree in their first `size` bytes."""
    cdef uint64_t bits, other_bits, differs = 0
    cdef int byte
    for byte in range(0, size, 8):
        memcpy(&bits, key + byte, 8)
        memcpy(&other_bits, other + byte, 8)
        differs |= (bits ^ other_bits) << 8 * max(0, byte + 8 - size)
    return not differs


cdef inline int32_t run_of(
    const uint8_t* key, int length, int width, const int32_t* splitters, Py_ssize_t splitter_length,
    int32_t low, int32_t high
) noexcept nogil:
    """Return the index of the run that holds a history's followers.

    The index is 0 for the shared shard's run, and s + 1 for the run of shard s.

    `key` has the first `length` words of the history, which is all but its last word. The caller gives the last word
    indirectly: the splitters from `low` up to `high` are those that start with it. `splitters` is a flat array with
    `splitter_length` items for each splitter.
    """
    cdef const int32_t* splitter
    cdef int32_t middle
    cdef int k
    while low < high:
        middle, k = (low + high) >> 1, 1
        splitter = splitters + middle * splitter_length
        while k <= length and word_in(key, length - k, width) == splitter[k]:
            k += 1
        if k > length and splitter[k] >= 0:  # A cut falls among the histories that end in this one, so it is shared.
            return 0
        if k > length or word_in(key, length - k, width) > splitter[k]:
            low = middle + 1
        else:
            high = middle
    return low + 1


def link_rows(
    const int32_t[::1] words, const int32_t[::1] owners, const uint8_t[:, ::1] keys, int width,
    const int32_t[:, ::1] splitters, const int32_t[::1] first_splitter,
    const uint8_t[:, ::1] keys_above, const int32_t[::1] starts_above, const float[::1] weights_above,
    int32_t[::1] cursors, const int32_t[::1] ends,
    int64_t child, float log_unseen, int64_t[::1] children, float[::1] weights, int32_t[::1] histories
):
    """Link each merged row to its followers in the order above. Return how many rows have followers.

    The n-gram of row i is the history `keys[owners[i]]` followed by the word id `words[i]`. A row has followers if its
    n-gram is one of the histories of the order above.

    `keys_above`, `starts_above` and `weights_above` give each of those histories' key, first row and back-off weight.
    They list the histories run after run, with the shared shard's run first, and run r has the indexes from
    `cursors[r]` up to `ends[r]`. Each run is sorted like the merged rows, so a row is compared only with the history at
    its run's cursor, which advances after a match.

    There are three outputs. `children` receives the row number that each row's first follower will have after merging,
    where the first such number is `child`. `weights` receives each row's back-off weight, or `log_unseen` if the row
    has no followers. `histories` receives the index in `keys_above` of each match.

    `keys` and `keys_above` must both end in SPARE_KEYS unused keys.
    """
    cdef Py_ssize_t i, size = words.shape[0], found = 0
    cdef int key_bytes = keys_above.shape[1] - width, length = key_bytes // width
    cdef const int32_t* cuts = &splitters[0, 0] if splitters.shape[0] else NULL
    cdef const uint8_t* key
    cdef const uint8_t* other
    cdef int32_t word, run, at
    with nogil:
        for i in range(size):
            prefetch(&first_splitter[words[min(i + 16, size - 1)]])
            prefetch(&keys[owners[min(i + 16, size - 1)], 0])
            check_index(owners[i] + 7, keys.shape[0])
            word, key = words[i], &keys[owners[i], 0]
            run = run_of(key, length, width, cuts, splitters.shape[1], first_splitter[word], first_splitter[word + 1])
            at, children[i], weights[i] = cursors[run], child, log_unseen
            if at == ends[run]:
                continue
            check_index(at + 7, keys_above.shape[0])
            other = &keys_above[at, 0]
            prefetch(other + 128)  # The processor's own prefetcher cannot follow this many runs.
            prefetch(&starts_above[at] + 24)
            prefetch(&weights_above[at] + 24)
            if (word_in(other, length, width) == word) & start_alike(key, other, key_bytes):
                weights[i], histories[found], cursors[run] = weights_above[at], at, at + 1
                child += starts_above[at + 1] - starts_above[at]
                found += 1
        children[size] = child
    return found
