"""The step of CCNet's and datatrove's normalisation that must look at every byte. folding.py has the other steps."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport uint8_t


def with_zeros(str text, bint for_whole_numbers):
    """Return the text with each ASCII digit replaced by 0, and with ASCII control characters removed.

    With `for_whole_numbers`, a whole number such as 12 or 3.25 is replaced by a single 0.
    """
    cdef Py_ssize_t length, size = 0
    cdef const uint8_t* at = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &length)
    # Python puts a zero byte at `end`, which stops any look ahead.
    cdef const uint8_t* end = at + length
    folded = PyBytes_FromStringAndSize(NULL, length)
    cdef uint8_t* out = folded
    cdef uint8_t byte
    while at < end:
        byte = c"0" if is_digit(at[0]) else at[0]
        at = after_number(at) if for_whole_numbers and byte == c"0" else at + 1
        out[size] = byte
        size += (byte >= 32) & (byte != 127)
    return PyUnicode_DecodeUTF8(<const char*>out, size, NULL)


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - 48) < 10


cdef inline const uint8_t* after_digits(const uint8_t* at) noexcept nogil:
    """Return a pointer to the first byte from `at` on that is not an ASCII digit."""
    while is_digit(at[0]):
        at += 1
    return at


cdef const uint8_t* after_number(const uint8_t* at) noexcept nogil:
    """Return a pointer to the first byte after the number that starts at `at`, including any decimals.

    The decimal mark may be a point, a comma, the Arabic ، or ٫ or one of the signs ⎖ ⎗ ⎘.
    """
    cdef int mark = 0  # the length of the decimal mark in bytes
    at = after_digits(at)
    if at[0] == c"." or at[0] == c",":
        mark = 1
    elif (at[0] == 0xD8 and at[1] == 0x8C) or (at[0] == 0xD9 and at[1] == 0xAB):
        mark = 2
    elif at[0] == 0xE2 and at[1] == 0x8E and 0x96 <= at[2] <= 0x98:
        mark = 3
    return after_digits(at + mark) if is_digit(at[mark]) else at
