"""From sorted occurrences of n-grams to the rows of the trie."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from tallygram.runtime.native cimport row_t


def number_rows(
    const uint8_t[::1] is_first, Py_ssize_t start, Py_ssize_t stop, int64_t first_row, int64_t end_row,
    row_t[::1] rows, row_t[::1] row_suffix, row_t[::1] row_count
):
    """Replace each occurrence's suffix in rows[start:stop] by its own row.

    The rows from `first_row` to `end_row` begin in this range, and get their suffix and count. `is_first` has one more
    item than `rows`, which is set. Going backwards, the last write wins, and no branch depends on the data.
    """
    cdef Py_ssize_t i = stop - 1
    cdef int64_t row = end_row - 1, seen = 0
    with nogil:
        while first_row < end_row and not is_first[stop + seen]:  # the last row may go on beyond the range
            seen += 1
        while row >= first_row:
            seen += 1
            row_suffix[row], row_count[row] = rows[i], seen
            rows[i] = row
            row, seen = row - is_first[i], seen & (is_first[i] - 1)  # 0 again after a row's first occurrence
            i -= 1
        while i >= start:
            rows[i] = row
            i -= 1


def link_children(
    const int32_t[::1] words, const row_t[::1] counts, int32_t end_id, const row_t[::1] rows, int64_t row_count,
    int64_t occurrence, row_t[::1] children
):
    """Where the followers of some histories start. Takes and returns the next history's first occurrence.

    Each occurrence of a history has one follower unless it ends the sentence, and both orders sort alike.
    """
    cdef Py_ssize_t i
    with nogil:
        for i in range(words.shape[0]):
            children[i] = rows[occurrence] if occurrence < rows.shape[0] else row_count
            occurrence += counts[i] & -<row_t>(words[i] != end_id)
    return occurrence
