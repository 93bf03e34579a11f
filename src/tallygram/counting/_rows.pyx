"""The loops that turn the sorted occurrences of n-grams into the rows of a trie.

An *occurrence* is one position in the text at which an n-gram ends, and a *row* is one distinct n-gram.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from tallygram.runtime.native cimport row_t


def number_rows(
    const uint8_t[::1] is_first, Py_ssize_t start, Py_ssize_t stop, int64_t first_row, int64_t end_row,
    row_t[::1] rows, row_t[::1] row_suffix, row_t[::1] row_count
):
    """Set each item of rows[start:stop] to the row number of that occurrence's n-gram.

    `rows` has an item for each sorted occurrence. Before the call, that item holds the row number of the occurrence's
    suffix. `is_first` marks the first occurrence of each n-gram, and has one extra mark after the last occurrence.

    The n-grams whose first occurrence is in this slice get the row numbers in `range(first_row, end_row)`. For each of
    them, the function also writes the suffix's row number into `row_suffix`, and the count into `row_count`.

    The loop goes backwards, and writes a row's suffix and its count so far at every occurrence of that row. The last
    write has the full count, so no branch depends on the data.
    """
    cdef Py_ssize_t i = stop - 1
    cdef int64_t row = end_row - 1, seen = 0
    with nogil:
        while first_row < end_row and not is_first[stop + seen]:  # The last row may go on beyond the slice.
            seen += 1
        while row >= first_row:
            seen += 1
            row_suffix[row], row_count[row] = rows[i], seen
            rows[i] = row
            row, seen = row - is_first[i], seen & (is_first[i] - 1)  # `seen` restarts at 0 for the next row.
            i -= 1
        while i >= start:
            rows[i] = row
            i -= 1


def count_followed(const int32_t[::1] words, const row_t[::1] counts, int32_t end_id):
    """Return the total count of the histories whose last word is not `</s>`.

    That is how many of their occurrences have a follower. `words` and `counts` give each history's last word and count.
    """
    cdef Py_ssize_t i
    cdef int64_t total = 0
    with nogil:
        for i in range(words.shape[0]):
            total += counts[i] & -<row_t>(words[i] != end_id)
    return total


def link_children(
    const int32_t[::1] words, const row_t[::1] counts, int32_t end_id, const row_t[::1] rows, int64_t row_count,
    int64_t occurrence, row_t[::1] children
):
    """Write to `children` the row of the first follower of each history in a block.

    `words` and `counts` give each history's last word and count. `rows` has the row of each sorted occurrence in the
    order above, which has `row_count` rows. `occurrence` is the index in `rows` at which this block's followers start.

    Each occurrence of a history has exactly one follower, unless the history ends in `</s>`. Both orders are sorted by
    their word ids, so the occurrences of one history's followers lie together in `rows`. Adding that history's count to
    `occurrence` therefore leads to the followers of the next history.
    """
    cdef Py_ssize_t i
    with nogil:
        for i in range(words.shape[0]):
            children[i] = rows[occurrence] if occurrence < rows.shape[0] else row_count
            occurrence += counts[i] & -<row_t>(words[i] != end_id)
