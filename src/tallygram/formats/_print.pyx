"""Printing the rows of an ARPA file or a count file."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from tallygram.runtime.native cimport check_index, prefetch
from tallygram.formats._numbers cimport ZERO_LOG, powers_of_ten

import numpy as np

cdef enum:
    NUMBER_BYTES = 24  # the most that one number takes
    BATCH = 128
    COPY_BYTES = 16
PADDING = COPY_BYTES

cdef uint64_t ONES = 0x0101010101010101

ctypedef struct Number:
    uint8_t text[NUMBER_BYTES]
    int64_t length


cdef inline uint64_t eight_digits(uint64_t number) noexcept nogil:
    """The digits of a number below 10^8, one a byte, the first lowest. Each step splits all parts at once."""
    cdef uint64_t high = number // 10000, parts = high | (number - 10000 * high) << 32
    high = (parts * 10486 >> 20) & 0x0000007F0000007FULL  # a division by 100
    parts = high | (parts - 100 * high) << 16
    high = (parts * 103 >> 10) & 0x000F000F000F000FULL  # and one by 10
    return high | (parts - 10 * high) << 8


cdef inline int up_to_last_nonzero(uint64_t digits) noexcept nogil:
    """How many of the eight are left without their trailing zeros."""
    digits |= digits >> 8
    digits |= digits >> 16
    digits |= digits >> 32
    return ((digits + 15 * ONES) >> 4 & ONES) * ONES >> 56


cdef void print_numbers(const float[:] numbers, Py_ssize_t first, int count, Number* out) noexcept nogil:
    """Write seven to nine significant digits, the fewest that read back the same, with no exponent.

    Nearly every number is from 0.01 to 10 in size. Those are rounded in a loop that the compiler vectorises, and
    then spelt with no branch.
    """
    cdef float sizes[BATCH]
    cdef int32_t rounded[BATCH]  # nine digits, of which the last two may be padding
    cdef int32_t zeros[BATCH]  # before them
    cdef int32_t seven, eight, nine, is_seven, is_eight
    cdef uint64_t digits, head, tail
    cdef double scale
    cdef float size
    cdef uint8_t* text
    cdef int i, decimals
    for i in range(count):
        size = fabs(numbers[first + i])
        sizes[i] = size if 0.01 < size < 9.99 else 1
    for i in range(count):
        size = sizes[i]
        zeros[i] = (size < <float>1) + (size < <float>0.1)
        scale = 1000000 + (9000000 & -<int32_t>(zeros[i] > 0)) + (90000000 & -<int32_t>(zeros[i] > 1))
        seven, eight = <int32_t>(size * scale + 0.5), <int32_t>(size * (10 * scale) + 0.5)
        nine = <int32_t>(size * (100 * scale) + 0.5)
        is_seven = -<int32_t>(<float>(seven / scale) == size)
        is_eight = -<int32_t>(<float>(eight / (10 * scale)) == size)
        rounded[i] = is_seven & 100 * seven | ~is_seven & (is_eight & 10 * eight | ~is_eight & nine)
    for i in range(count):
        text = out[i].text
        if sizes[i] != fabs(numbers[first + i]):
            out[i].length = print_any_number(text, numbers[first + i]) - text
            continue
        digits = rounded[i] * <uint64_t><int32_t>powers_of_ten[2 - zeros[i]]  # with ten decimals
        head, tail = digits // 100000000, eight_digits(digits % 100000000)
        decimals = up_to_last_nonzero(tail)
        decimals += 2 if decimals else (head % 100 != 0) + (head % 10 != 0)
        text[0] = c"-"
        text += numbers[first + i] < 0
        text[0], text[1], text[2], text[3] = 48 + head // 100, c".", 48 + head // 10 % 10, 48 + head % 10
        tail += 48 * ONES
        memcpy(text + 4, &tail, 8)
        out[i].length = text - out[i].text + 1 + (decimals > 0) + decimals


cdef inline bint reads_back(double size, int decimals) noexcept nogil:
    return <float>(<int64_t>(size * powers_of_ten[decimals] + 0.5) / powers_of_ten[decimals]) == <float>size


cdef uint8_t* print_any_number(uint8_t* out, float number) noexcept nogil:
    cdef double size = min(fabs(number), 999999.0)
    cdef int decimals = 6, length = 0
    cdef uint64_t digits
    cdef uint8_t backwards[NUMBER_BYTES]
    if not number > ZERO_LOG:
        memcpy(out, b"-99", 3)
        return out + 3
    if size < 1e-12:
        out[0] = c"0"
        return out + 1
    decimals -= size >= 10
    while size * powers_of_ten[decimals] < 1e6:
        decimals += 1
    while not reads_back(size, decimals) and decimals < 20:
        decimals += 1
    digits = <int64_t>(size * powers_of_ten[decimals] + 0.5)
    while decimals and digits % 10 == 0:
        digits, decimals = digits // 10, decimals - 1
    while digits or length <= decimals:
        backwards[length] = 48 + digits % 10
        digits, length = digits // 10, length + 1
    out[0] = c"-"
    out += number < 0
    while length:
        out[0] = c"."
        out += length == decimals
        length -= 1
        out[0] = backwards[length]
        out += 1
    return out


cdef inline uint8_t* put_number(uint8_t* out, const Number* number) noexcept nogil:
    memcpy(out, number.text, NUMBER_BYTES)
    return out + number.length


cdef inline uint8_t* print_count(uint8_t* out, int64_t count) noexcept nogil:
    cdef int64_t rest = count
    cdef int i, length = 1
    while rest >= 10:
        rest, length = rest // 10, length + 1
    for i in range(length):
        out[length - 1 - i], count = 48 + count % 10, count // 10
    return out + length


def print_rows(
    const int32_t[:, ::1] words, const uint8_t[::1] text, const int64_t[::1] offsets, *,
    const float[:] log_probs=None, const float[:] log_backoffs=None, const int64_t[::1] counts=None
):
    """The lines for these rows, with the columns that are given. `text` ends in PADDING spare bytes."""
    cdef Py_ssize_t row, rows = words.shape[1], place, order = words.shape[0]
    cdef int64_t start, length, capacity = rows * (2 * NUMBER_BYTES + order + 2) + COPY_BYTES
    cdef bint has_probs = log_probs is not None, has_backoffs = log_backoffs is not None
    cdef bint has_counts = counts is not None
    cdef Number probs[BATCH]
    cdef Number backoffs[BATCH]
    with nogil:
        for place in range(order):
            for row in range(rows):
                prefetch(&offsets[words[place, min(row + 64, rows - 1)]])
                capacity += offsets[words[place, row] + 1] - offsets[words[place, row]]
    lines = np.empty(capacity, np.uint8)
    cdef uint8_t[::1] memory = lines
    cdef uint8_t* out = &memory[0]
    with nogil:
        for row in range(rows):
            for place in range(max(0, order - 3), order):  # the words before these seldom change
                prefetch(&offsets[words[place, min(row + 24, rows - 1)]])
                prefetch(&text[offsets[words[place, min(row + 12, rows - 1)]]])
            if has_probs:
                if row % BATCH == 0:
                    print_numbers(log_probs, row, min(rows - row, BATCH), probs)
                out = put_number(out, probs + row % BATCH)
                out[0] = c"\t"
                out += 1
            for place in range(order):
                start = offsets[words[place, row]]
                length = offsets[words[place, row] + 1] - start
                check_index(out + max(length, COPY_BYTES) - &memory[0], capacity)
                check_index(start + max(length, COPY_BYTES) - 1, text.shape[0])
                if length <= COPY_BYTES:  # a copy of fixed size is one instruction
                    memcpy(out, &text[start], COPY_BYTES)
                else:
                    memcpy(out, &text[start], length)
                out[length] = c" "
                out += length + 1
            out -= 1
            out[0] = c"\t"
            if has_backoffs:
                if row % BATCH == 0:
                    print_numbers(log_backoffs, row, min(rows - row, BATCH), backoffs)
                out = put_number(out + 1, backoffs + row % BATCH)
            elif has_counts:
                out = print_count(out + 1, counts[row])
            check_index(out - &memory[0], capacity)
            out[0] = c"\n"
            out += 1
    return lines[: out - &memory[0]]
