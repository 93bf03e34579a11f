"""The loops that turn the sorted occurrences of n-grams into the rows of a trie.

An *occurrence* is one position in the text at which an n-gram ends, and a *row* is one distinct n-gram.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from tallygram.runtime.native cimport row_t


def number_rows(
    const uint8_t[::1] is_first, Py_ssize_t start, Py_ssize_t stop, int64_t first_row, int64_t end_row,
    row_t[::1] rows, row_t[::1] row_suffix, row_t[::1] row_count
):
    """Replace each occurrence's suffix in rows[start:stop] by its own row.

    The rows from `first_row` to `end_row` begin in this slice, and get their `row_suffix` and `row_count`. `is_first`
    marks each row's first occurrence, and has one extra mark after the last occurrence.

    The loop goes backwards and writes a row at each of its occurrences. The last write is the right one, so no branch
    depends on the data.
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
    """Return how many occurrences of some histories have a follower, given each history's last word and count."""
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

    Each occurrence of a history has exactly one follower, unless the history ends in `</s>`. Both orders are sorted
    alike, so adding up the counts leads from one history's followers to the next one's.
    """
    cdef Py_ssize_t i
    with nogil:
        for i in range(words.shape[0]):
            children[i] = rows[occurrence] if occurrence < rows.shape[0] else row_count
            occurrence += counts[i] & -<row_t>(words[i] != end_id)
