"""Sending each token, with the words before it, to the shard of its history."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from tallygram.runtime.native cimport id_t


def find_shards(
    const int32_t[::1] text, const int32_t[:, ::1] splitters, const int32_t[::1] first_splitter, int32_t start_id,
    int32_t[::1] shards
):
    """Write the shard of each token in `text` to `shards`, or -1 for <s>.

    The first order - 1 words of `text` only serve as history, and get no shard.

    A token's shard is the number of splitters that are less than or equal to its sort key. The key is the token's
    history backwards, and then a hash of its position, which spreads out tokens that have the same history.
    `first_splitter[word]` is the index of the first splitter that starts with that word or a later one.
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
    """Copy each token, with the words before it, to the row `cursors[shard]` of `windows`, and advance that cursor."""
    cdef Py_ssize_t i, k, at
    with nogil:
        for i in range(shards.shape[0]):
            if shards[i] >= 0:
                at = cursors[shards[i]]
                cursors[shards[i]] = at + 1
                for k in range(windows.shape[1]):
                    windows[at, k] = <id_t>text[i + k]
