"""Writing the groups that groups.pxd reads."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tallygram.ngrams.compact.groups cimport (
    GROUP, GROUP_REACH, HEAD_BYTES, PLANES_SHIFT, ROW_BYTES, SIZE_SHIFT, WIDTH_BITS
)

import numpy as np

cdef enum:
    WIDTHS = 1 << WIDTH_BITS


def pack_groups(const int32_t[:, ::1] numbers, const int64_t[::1] starts, int64_t usual_followers):
    """The bytes of some whole groups, and where each starts in them.

    `numbers` has a line for each field, and none is negative. `starts` is None at the top order.
    """
    cdef Py_ssize_t size = numbers.shape[1], group, first, k, groups = (size + GROUP - 1) // GROUP
    data_array, offset_array = np.empty(groups * GROUP_REACH, np.uint8), np.empty(groups, np.int64)
    cdef uint8_t[::1] data = data_array
    cdef int64_t[::1] offsets = offset_array
    cdef uint8_t* out = &data[0]
    cdef bint has_followers = starts is not None
    with nogil:
        for group in range(groups):
            offsets[group], first = out - &data[0], group * GROUP
            for k in range(numbers.shape[0]):
                out = write_field(out, &numbers[k, first], min(size - first, GROUP))
            if has_followers:
                out = write_followers(out, &starts[first], min(size - first, GROUP), usual_followers)
    return data_array[: out - &data[0]].copy(), offset_array


cdef inline int bit_length(int64_t number) noexcept nogil:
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


cdef int choose_widths(const int* rows_of_width, int* chosen) noexcept nogil:
    """The 1, 2 or 4 ascending widths that take the fewest bits, with their 0, 1 or 2 planes. Returns the planes."""
    cdef int widths[WIDTHS]  # those that some row needs
    cdef int rows_within[WIDTHS]
    # With k + 1 widths, of which widths[j] is the last: the fewest bits for the rows within that, and the width before.
    cdef int bits[4][WIDTHS]
    cdef int before[4][WIDTHS]
    cdef int i, j, k, candidate, count = 0, rows = 0, planes = 0
    for i in range(<int>WIDTHS):
        rows += rows_of_width[i]
        widths[count], rows_within[count], bits[0][count] = i, rows, i * rows
        count += rows_of_width[i] > 0
    for k in range(1, 4):
        for j in range(count - 1 if k == 3 else 0, count):
            bits[k][j], before[k][j] = bits[k - 1][j], j
            for i in range(j):
                candidate = bits[k - 1][i] + widths[j] * (rows_within[j] - rows_within[i])
                before[k][j] = i if candidate < bits[k][j] else before[k][j]
                bits[k][j] = min(candidate, bits[k][j])
    j = count - 1
    for k in range(1, 3):
        if bits[(1 << k) - 1][j] + k * GROUP < bits[(1 << planes) - 1][j] + planes * GROUP:
            planes = k
    for k in range((1 << planes) - 1, -1, -1):
        chosen[k] = widths[j]
        j = before[k][j] if k else j
    return planes


cdef uint8_t* write_field(uint8_t* out, const int32_t* numbers, int count) noexcept nogil:
    """Each number takes the first of the chosen widths that holds it. Returns the end of the section."""
    cdef int rows_of_width[WIDTHS]
    cdef int widths[4]
    cdef uint64_t planes[2]
    cdef uint64_t choice
    cdef int i
    memset(rows_of_width, 0, sizeof(rows_of_width))
    for i in range(count):
        rows_of_width[bit_length(numbers[i])] += 1
    widths[1] = widths[2] = widths[3] = WIDTHS - 1
    cdef int plane_count = choose_widths(rows_of_width, widths)
    cdef uint8_t* start = out + HEAD_BYTES + 8 * plane_count
    cdef BitWriter writer = BitWriter(start, 0, 0)
    planes[0] = planes[1] = 0
    for i in range(count):
        choice = <int>(numbers[i] >> widths[0] != 0) + (numbers[i] >> widths[1] != 0) + (numbers[i] >> widths[2] != 0)
        planes[0] |= (choice & 1) << i
        planes[1] |= choice >> 1 << i
        write_number(&writer, numbers[i], widths[choice])
    write_number(&writer, 0, -writer.pending_bits & 7)
    cdef uint32_t head = plane_count << PLANES_SHIFT | <uint32_t>(writer.out - start) << SIZE_SHIFT
    for i in range(1 << plane_count):
        head |= widths[i] << WIDTH_BITS * i
    memcpy(out, &head, HEAD_BYTES)
    memcpy(out + HEAD_BYTES, planes, 8 * plane_count)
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
    out[ROW_BYTES] = width = bit_length(total)
    memcpy(out + ROW_BYTES + 1, &flags, 8)
    for i in range(flagged):
        write_number(&writer, sums[i], width)
    write_number(&writer, 0, -writer.pending_bits & 7)
    return writer.out
