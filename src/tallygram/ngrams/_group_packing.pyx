"""Writing the groups that groups.pxd reads."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from tallygram.ngrams.groups cimport GROUP, GROUP_REACH, ROW_BYTES, Field, set_field

import numpy as np


def pack_groups(const int32_t[:, ::1] numbers, widths, const int64_t[::1] starts, int64_t usual_followers):
    """The bytes of some whole groups, and where each starts in them.

    `numbers` has a line for each field, whose `widths` hold them. `starts` is None at the top order.
    """
    cdef Field fields[3]
    cdef Py_ssize_t size = numbers.shape[1], group, first, k, groups = (size + GROUP - 1) // GROUP
    for k in range(numbers.shape[0]):
        set_field(fields + k, widths[k])
    data_array, offset_array = np.empty(groups * GROUP_REACH, np.uint8), np.empty(groups, np.int64)
    cdef uint8_t[::1] data = data_array
    cdef int64_t[::1] offsets = offset_array
    cdef uint8_t* out = &data[0]
    cdef bint has_followers = starts is not None
    with nogil:
        for group in range(groups):
            offsets[group], first = out - &data[0], group * GROUP
            for k in range(numbers.shape[0]):
                out = write_field(out, fields + k, &numbers[k, first], min(size - first, GROUP))
            if has_followers:
                out = write_followers(out, &starts[first], min(size - first, GROUP), usual_followers)
    return data_array[: out - &data[0]].copy(), offset_array


def tally_widths(const int32_t[::1] numbers, int64_t[::1] counts):
    """counts[the bits that numbers[i] needs] += 1"""
    cdef Py_ssize_t i
    with nogil:
        for i in range(numbers.shape[0]):
            counts[width_of(numbers[i])] += 1


cdef inline int width_of(int64_t number) noexcept nogil:
    """The exponent of a double says how many bits a number below 2^53 has."""
    cdef double value = number + 0.5
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return (bits >> 52) - 1022


ctypedef struct BitWriter:
    uint8_t* out
    uint64_t pending  # the bits of the byte at `out`
    int pending_bits


cdef inline void write_number(BitWriter* writer, uint64_t number, int width) noexcept nogil:
    writer.pending |= number << writer.pending_bits
    memcpy(writer.out, &writer.pending, 8)
    width += writer.pending_bits
    writer.out += width >> 3
    writer.pending, writer.pending_bits = writer.pending >> (width & ~7), width & 7


cdef uint8_t* write_field(uint8_t* out, const Field* field, const int32_t* numbers, int count) noexcept nogil:
    """Each number takes the first of the ascending widths that holds it. Returns the end of the section."""
    cdef uint8_t* start = out + 1 + 8 * field.planes
    cdef BitWriter writer = BitWriter(start, 0, 0)
    cdef uint64_t planes[2]
    cdef uint64_t choice
    cdef int i, k
    planes[0] = planes[1] = 0
    for i in range(count):
        choice = 0
        for k in range((1 << field.planes) - 1):
            choice += numbers[i] >> field.widths[k] != 0
        planes[0] |= (choice & 1) << i
        planes[1] |= choice >> 1 << i
        write_number(&writer, numbers[i], field.widths[choice])
    write_number(&writer, 0, -writer.pending_bits & 7)
    out[0] = writer.out - start
    memcpy(out + 1, planes, 8 * field.planes)
    return writer.out


cdef uint8_t* write_followers(uint8_t* out, const int64_t* starts, int count, int64_t usual) noexcept nogil:
    cdef BitWriter writer = BitWriter(out + ROW_BYTES + 1 + 8, 0, 0)
    cdef int64_t sums[GROUP]
    cdef int64_t total = 0, followers
    cdef uint64_t flags = 0
    cdef int i, flagged = 0, width
    for i in range(count):
        followers = starts[i + 1] - starts[i]
        total += followers * (followers != usual)
        flags |= <uint64_t>(followers != usual) << i
        sums[flagged] = total
        flagged += followers != usual
    memcpy(out, starts, ROW_BYTES)
    out[ROW_BYTES] = width = width_of(total)
    memcpy(out + ROW_BYTES + 1, &flags, 8)
    for i in range(flagged):
        write_number(&writer, sums[i], width)
    write_number(&writer, 0, -writer.pending_bits & 7)
    return writer.out
