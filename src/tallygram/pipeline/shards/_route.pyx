"""Sending each token, with the words before it, to the shard of its history."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from tallygram.runtime.native cimport id_t


def find_shards(
    const int32_t[::1] text, const int32_t[:, ::1] splitters, const int32_t[::1] first_splitter, int32_t start_id,
    int32_t[::1] shards
):
    """Write the shard of each token in `text` to `shards`, or -1 for <s>.

    The first order - 1 words of `text` only serve as history, and have no item in `shards`.

    A token's *sort key* is its history, last word first, followed by a hash of its position. The hash spreads out
    tokens that have the same history. Each row of `splitters` is the sort key at which one shard ends and the next
    starts. So a token's shard is the number of splitters that are less than or equal to its key. `first_splitter[word]`
    is the index of the first splitter that starts with that word id or a higher one.
    """
    cdef Py_ssize_t i, k, length = splitters.shape[1] - 1
    cdef int32_t low, high, middle, item
    with nogil:
        for i in range(shards.shape[0]):
            low, high = 0, splitters.shape[0]
            if length:
                low, high = first_splitter[text[i + length - 1]], first_splitter[text[i + length - 1] + 1]
            while low < high:
                middle, k = (low + high) >> 1, 0
                while k < length and text[i + length - 1 - k] == splitters[middle, k]:
                    k += 1
                item = text[i + length - 1 - k] if k < length else <int32_t>(<uint32_t>i * 0x9E3779B1U >> 1)
                if item >= splitters[middle, k]:
                    low = middle + 1
                else:
                    high = middle
            shards[i] = -1 if text[i + length] == start_id else low


def copy_windows(const int32_t[::1] text, const int32_t[::1] shards, int64_t[::1] cursors, id_t[:, ::1] windows):
    """Copy each token, with the words before it, to the next free row for its shard in `windows`.

    `cursors[shard]` is that row, and is advanced after each copy. A token whose shard is -1 is skipped.
    """
    cdef Py_ssize_t i, k, at
    with nogil:
        for i in range(shards.shape[0]):
            if shards[i] >= 0:
                at = cursors[shards[i]]
                cursors[shards[i]] = at + 1
                for k in range(windows.shape[1]):
                    windows[at, k] = <id_t>text[i + k]
