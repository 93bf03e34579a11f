"""Grouping requests by section, so that several threads can change one column.

A *request* is a row number with any values to apply to that row. A *section* is a subset of the column's rows, which
only one thread changes at a time. scattered.py uses these loops.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tallygram.runtime.native cimport check_index, row_t

import numpy as np

cdef enum:
    SECTION_LIMIT = 256  # The number of a section fits one byte.
    STRIPE_BITS = 10  # Each stripe of 1024 rows belongs to one section, so threads seldom write to the same cache line.

MOST_SECTIONS = SECTION_LIMIT


def find_sections(const row_t[:] rows, uint8_t[::1] sections, int64_t[::1] starts):
    """Set sections[i] to the number of the section that the row rows[i] belongs to.

    `starts` must hold zeros, one for each section and one more for the end. It is filled with the index at which each
    section's requests will start once the requests are grouped.

    Each stripe of 1024 consecutive rows is assigned to a section by a hash. So the sections get nearly equal numbers of
    requests even if the requests cover only a small part of the column.
    """
    cdef Py_ssize_t i
    cdef uint64_t section_count = starts.shape[0] - 1
    cdef uint32_t hashed
    cdef uint8_t section
    with nogil:
        for i in range(rows.shape[0]):
            hashed = <uint32_t>(rows[i] >> STRIPE_BITS) * 2654435769U  # 2 ** 32 divided by the golden ratio.
            section = hashed * section_count >> 32
            sections[i] = section
            starts[section + 1] += 1
        for i in range(1, starts.shape[0]):
            starts[i] += starts[i - 1]


cdef class GroupedColumn:
    """A copy of one block of a column, with its items grouped by section. Each section keeps its items in order.

    `sections` and `starts` are the results of `find_sections`. An item must take 1, 2, 4 or 8 bytes.
    """

    cdef object dtype
    cdef uint8_t[::1] data
    cdef Py_ssize_t offsets[SECTION_LIMIT + 1]  # The byte at which each section starts, and then the end.

    def __init__(self, items, const uint8_t[::1] sections, const int64_t[::1] starts):
        cdef Py_ssize_t section, size = items.itemsize
        cdef const uint8_t[::1] source = np.ascontiguousarray(items).view(np.uint8)
        assert size in (1, 2, 4, 8) and len(items) == sections.shape[0]
        self.dtype = items.dtype
        self.data = np.empty(source.shape[0], np.uint8)
        for section in range(starts.shape[0]):
            self.offsets[section] = starts[section] * size
        with nogil:
            if size == 4:  # A constant size lets the compiler make a faster loop for each common size.
                self.fill(source, sections, 4)
            elif size == 8:
                self.fill(source, sections, 8)
            elif size == 2:
                self.fill(source, sections, 2)
            else:
                self.fill(source, sections, 1)

    cdef inline void fill(self, const uint8_t[::1] source, const uint8_t[::1] sections, int size) noexcept nogil:
        """Copy each item, which takes `size` bytes, to the next free position of its section."""
        cdef Py_ssize_t i, at
        cdef Py_ssize_t cursors[SECTION_LIMIT]
        cdef uint8_t* target = &self.data[0] if sections.shape[0] else NULL
        memcpy(cursors, self.offsets, sizeof(cursors))
        for i in range(sections.shape[0]):
            at = cursors[sections[i]]
            cursors[sections[i]] = at + size
            check_index(at + size - 1, source.shape[0])
            memcpy(target + at, &source[i * size], size)


def join_section(blocks, int section):
    """Return one section's items from several `GroupedColumn`s of the same type, joined in one array.

    NumPy's `concatenate` would give up the GIL and wait for it again for each of the short slices.
    """
    cdef GroupedColumn block = blocks[0]
    cdef Py_ssize_t i, total = 0
    cdef size_t[:, ::1] slices = np.zeros((len(blocks), 2), np.uintp)  # The address and the bytes of each slice.
    for i, block in enumerate(blocks):
        slices[i, 1] = block.offsets[section + 1] - block.offsets[section]
        if slices[i, 1]:
            slices[i, 0] = <size_t>&block.data[block.offsets[section]]
            total += slices[i, 1]
    joined = np.empty(total, np.uint8)
    cdef uint8_t[::1] out = joined
    with nogil:
        total = 0
        for i in range(slices.shape[0]):
            if slices[i, 1]:
                memcpy(&out[total], <const void*>slices[i, 0], slices[i, 1])
                total += slices[i, 1]
    return joined.view(block.dtype)
