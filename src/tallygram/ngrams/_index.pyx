"""Computing the entries of the hash index, and putting them into its slots.

An *entry* is the number that the index stores for one row, and its *home* is the first slot that is tried for it.
index.py describes the index.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from tallygram.ngrams.search cimport (
    MAX_SLOTS_TRIED, PAGE_SLOTS, OrderRows, fingerprint, follower_hash, home_slot, next_slot, place_mask
)
from tallygram.runtime.native cimport prefetch


def find_entries(
    const int32_t[:] words, int64_t first_row, const int64_t[:, ::1] spans, int64_t vocabulary_size, int64_t pages,
    int64_t[::1] homes, uint32_t[::1] entries
):
    """Write the home slot and the entry of each indexed row into `homes` and `entries`, in row order.

    `words` holds the last words of the rows from `first_row` on. `spans` has a pair (start, stop) for each indexed
    history, which gives the rows of that history's followers. A row gets an entry only if it lies in a span and `words`
    covers it.
    """
    cdef OrderRows level
    cdef Py_ssize_t i, at = 0
    cdef int64_t first, row
    cdef uint64_t hash
    level.index_pages, level.place_mask = pages, place_mask(vocabulary_size)
    with nogil:
        for i in range(spans.shape[0]):
            first = spans[i, 0]
            for row in range(max(first, first_row), min(spans[i, 1], first_row + words.shape[0])):
                hash = follower_hash(first, words[row - first_row])
                homes[at] = home_slot(&level, hash)
                entries[at] = fingerprint(&level, hash) | <uint32_t>(row - first + 1)
                at += 1


def group_entries(
    const int64_t[::1] homes, const uint32_t[::1] entries, int64_t first_slot, int64_t end_slot, int64_t section_slots,
    int64_t[::1] starts, int64_t[::1] homes_out, uint32_t[::1] entries_out
):
    """Copy the homes and entries to `homes_out` and `entries_out`, sorted stably by section.

    An entry belongs to the section that holds its home slot. Entries whose home is not in `range(first_slot, end_slot)`
    are left out. `starts` must hold zeros, and is filled with the position at which each section starts in the outputs.
    """
    cdef Py_ssize_t i, at, sections = starts.shape[0] - 1
    cdef uint32_t section_pages = section_slots // PAGE_SLOTS  # A division of 32 bits is the quicker one.
    cdef uint32_t section
    with nogil:
        for i in range(homes.shape[0]):
            if first_slot <= homes[i] < end_slot:
                starts[<uint32_t>((homes[i] - first_slot) // PAGE_SLOTS) // section_pages] += 1
        for i in range(sections):
            starts[i + 1] += starts[i]
        # Each item of `starts` is now the end of its section. Filling backwards moves it to the section's start.
        for i in range(homes.shape[0] - 1, -1, -1):
            if first_slot <= homes[i] < end_slot:
                section = <uint32_t>((homes[i] - first_slot) // PAGE_SLOTS) // section_pages
                starts[section] -= 1
                at = starts[section]
                homes_out[at], entries_out[at] = homes[i], entries[i]


def insert_entries(const int64_t[::1] homes, const uint32_t[::1] entries, int64_t first_slot, uint32_t[::1] slots):
    """Insert entries into `slots`, which holds whole pages of the index from `first_slot` on.

    An entry whose home is outside those pages is skipped. So is an entry that finds no free slot within MAX_SLOTS_TRIED
    steps, and a search for that entry falls back on the rows.
    """
    cdef Py_ssize_t i, size = homes.shape[0]
    cdef uint64_t slot
    with nogil:
        for i in range(size):
            prefetch(&slots[0] + (homes[min(i + 16, size - 1)] - first_slot))
            slot = homes[i] - first_slot
            if slot >= <uint64_t>slots.shape[0]:
                continue
            for _ in range(<int>MAX_SLOTS_TRIED):
                if slots[slot] == 0:
                    slots[slot] = entries[i]
                    break
                slot = next_slot(slot)
