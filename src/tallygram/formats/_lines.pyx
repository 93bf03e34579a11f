"""Parsing the rows of an ARPA file, and printing those and the rows of a count file."""

from libc.math cimport INFINITY, fabs, pow
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

from tallygram._native cimport check_index, prefetch
from tallygram.text._words cimport NO_WORD, SPLIT_TOKENS, WordTable, mark_ascii_spaces, split

import numpy as np


cpdef enum Problem:
    NONE = 0
    FIELDS
    NUMBER
    WORD

cdef enum:
    ZERO_LOG = -99  # how ARPA writes a probability of 0
    NUMBER_BYTES = 24  # the most that `print_number` writes
    COPY_BYTES = 16
PADDING = COPY_BYTES

cdef uint8_t is_space[256]
mark_ascii_spaces(is_space)

cdef double powers_of_ten[23]  # all that a double holds exactly
powers_of_ten[:] = [float(10**exponent) for exponent in range(23)]

cdef uint8_t four_digits[40000]
cdef uint8_t trailing_zeros[10000]


cdef void fill_digit_tables() noexcept:
    cdef int number, place, rest
    for number in range(10000):
        rest = number
        for place in range(3, -1, -1):
            four_digits[4 * number + place], rest = 48 + rest % 10, rest // 10
        trailing_zeros[number] = (number % 10 == 0) + (number % 100 == 0) + (number % 1000 == 0) + (number == 0)


fill_digit_tables()


cdef inline bint spells(const uint8_t* at, const uint8_t* end, const char* word, int length) noexcept nogil:
    cdef int i
    if end - at != length:
        return False
    for i in range(length):
        if at[i] | 0x20 != word[i]:
            return False
    return True


cdef inline bint parse_number(const uint8_t* at, const uint8_t* end, float* out) noexcept nogil:
    """Nearly every number looks like -1.2345678, which needs no branch on its digits."""
    cdef uint64_t digits, digit, is_other
    cdef int64_t i, decimals = end - at - 3
    if not (1 <= decimals <= 15 and at[0] == c"-" and at[2] == c"."):
        return parse_any_number(at, end, out)
    digits = <uint8_t>(at[1] - 48)
    is_other = digits > 9
    for i in range(decimals):
        digit = <uint8_t>(at[3 + i] - 48)
        digits, is_other = 10 * digits + digit, is_other | (digit > 9)
    if is_other:
        return parse_any_number(at, end, out)
    out[0] = 0.0 - <int64_t>digits / powers_of_ten[decimals]
    return True


cdef bint parse_any_number(const uint8_t* at, const uint8_t* end, float* out) noexcept nogil:
    cdef bint negative = at[0] == c"-", after_point = False, any_digit = False, negative_exponent
    cdef uint64_t digits = 0
    cdef int64_t scale = 0, exponent = 0
    cdef double value
    at += negative or at[0] == c"+"
    while at < end:
        if c"0" <= at[0] <= c"9":
            any_digit = True
            if digits < 100000000000000000ULL:
                digits = 10 * digits + (at[0] - 48)
                scale -= after_point
            else:
                scale += not after_point
        elif at[0] == c"." and not after_point:
            after_point = True
        else:
            break
        at += 1
    if not any_digit:
        out[0] = -INFINITY
        return negative and not after_point and (spells(at, end, b"inf", 3) or spells(at, end, b"infinity", 8))
    if at < end:
        if at[0] | 0x20 != c"e" or at + 1 == end:
            return False
        negative_exponent = at[1] == c"-"
        at += 1 + (negative_exponent or at[1] == c"+")
        if at == end:
            return False
        while at < end:
            if not c"0" <= at[0] <= c"9":
                return False
            exponent = min(10 * exponent + (at[0] - 48), 1000000)
            at += 1
        scale += -exponent if negative_exponent else exponent
    if -22 <= scale <= 0:
        value = digits / powers_of_ten[-scale]
    else:
        value = digits * pow(10, scale) if digits else 0
    if negative:
        out[0] = -INFINITY if value >= -ZERO_LOG else 0.0 - value
        return True
    out[0] = min(value, 1e6)
    return value < 1e6


cdef inline Problem parse_values(
    const uint8_t** edges, int count, int order, float* log_prob, float* log_backoff, int* bad_field
) noexcept nogil:
    if not order < count <= order + 2:
        return FIELDS
    if not parse_number(edges[0], edges[1], log_prob) or log_prob[0] > 0.01:
        return NUMBER
    log_backoff[0] = 0
    if count == order + 2 and not parse_number(edges[2 * count - 2], edges[2 * count - 1], log_backoff):
        bad_field[0] = count - 1
        return NUMBER
    return NONE


def parse_rows(
    const uint8_t[::1] lines, WordTable table, bint add_words, int32_t[:, ::1] words, float[::1] log_probs,
    float[::1] log_backoffs
):
    """Fill one place of the columns for each line that is not blank.

    Returns the rows read and, if a line stopped it, the problem, and that line's and field's index.
    The words of many lines are looked up together, so that their cache misses overlap.
    """
    cdef int order = words.shape[0], count, place, field = 0, i, waiting = 0
    cdef const uint8_t* at = &lines[0]
    cdef const uint8_t* limit = at + lines.shape[0]
    cdef const uint8_t* end
    cdef const uint8_t* edges[2 * SPLIT_TOKENS]
    cdef const uint8_t* waiting_edges[2 * SPLIT_TOKENS]
    cdef Py_ssize_t waiting_lines[SPLIT_TOKENS]
    cdef int32_t ids[SPLIT_TOKENS]
    cdef Py_ssize_t row = 0, line = 0
    cdef Problem problem = NONE
    with nogil:
        while at < limit and not problem:
            while at < limit and (waiting + 1) * order <= SPLIT_TOKENS:
                end = <const uint8_t*>memchr(at, c"\n", limit - at)
                if end == NULL:
                    end = limit
                count = split(at, end, is_space, edges)
                if count:
                    problem = parse_values(
                        edges, count, order, &log_probs[row + waiting], &log_backoffs[row + waiting], &field
                    )
                    if problem:
                        break
                    for i in range(2 * order):
                        waiting_edges[2 * order * waiting + i] = edges[2 + i]
                    waiting_lines[waiting] = line
                    waiting += 1
                at, line = end + 1, line + 1
            table.look_up(waiting_edges, waiting * order, limit, add_words, ids)
            for i in range(waiting):
                for place in range(order):
                    words[place, row] = ids[i * order + place]
                    if ids[i * order + place] == NO_WORD:
                        problem, line, field = WORD, waiting_lines[i], place + 1
                if problem == WORD:
                    break
                row += 1
            waiting = 0
    return row, problem, line, field


cdef inline uint8_t* print_number(uint8_t* out, float number) noexcept nogil:
    """Write seven to nine significant digits, the fewest that read back the same, with no exponent.

    Nearly every number has one digit before the point and at most twelve after it, and those need no loop.
    """
    cdef double size = fabs(number)
    if not 0.001 <= size < 9.99:
        return print_any_number(out, number)
    cdef int decimals = 6 + (size < 1) + (size < 0.1) + (size < 0.01)
    cdef bint is_enough = reads_back(size, decimals)
    decimals += (not is_enough) + (not is_enough) * (not reads_back(size, decimals + 1))
    cdef uint64_t digits = <int64_t>(size * powers_of_ten[decimals] + 0.5) * <int64_t>powers_of_ten[12 - decimals]
    cdef int first = digits // 100000000 % 10000, second = digits // 10000 % 10000, third = digits % 10000
    cdef int zeros = trailing_zeros[second] + (second == 0) * trailing_zeros[first]
    zeros = trailing_zeros[third] + (third == 0) * zeros
    out[0] = c"-"
    out += number < 0
    out[0], out[1] = 48 + digits // 1000000000000ULL, c"."
    memcpy(out + 2, four_digits + 4 * first, 4)
    memcpy(out + 6, four_digits + 4 * second, 4)
    memcpy(out + 10, four_digits + 4 * third, 4)
    return out + 14 - zeros - (zeros == 12)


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
    with nogil:
        for place in range(order):
            for row in range(rows):
                capacity += offsets[words[place, row] + 1] - offsets[words[place, row]]
    lines = np.empty(capacity, np.uint8)
    cdef uint8_t[::1] memory = lines
    cdef uint8_t* out = &memory[0]
    with nogil:
        for row in range(rows):
            prefetch(&text[offsets[words[order - 1, min(row + 8, rows - 1)]]])
            if has_probs:
                out = print_number(out, log_probs[row])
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
                out = print_number(out + 1, log_backoffs[row])
            elif has_counts:
                out = print_count(out + 1, counts[row])
            check_index(out - &memory[0], capacity)
            out[0] = c"\n"
            out += 1
    return lines[: out - &memory[0]]
