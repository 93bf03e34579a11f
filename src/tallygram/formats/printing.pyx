"""Printing columns of text and numbers as rows, such as a table of scores."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fabs, isfinite, rint, signbit
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from tallygram.formats._numbers cimport NUMBER_BYTES, powers_of_ten, print_decimal
from tallygram.runtime.native cimport check_index

import numpy as np

cdef enum:
    MOST_CELLS = 32

cdef enum CellKind:
    TEXT
    SPANS
    WHOLE
    DOUBLE

cdef dict KINDS = {np.dtype(np.int64): WHOLE, np.dtype(np.float64): DOUBLE}

ctypedef struct Cell:
    CellKind kind
    const char* data
    const int64_t* starts
    const int64_t* stops
    Py_ssize_t length


cdef inline uint8_t* print_fixed(uint8_t* out, double value, int decimals, bint as_json) noexcept nogil:
    """Write a number with a fixed count of decimals, and return the end of the text.

    Infinities and NaN are written as -inf, inf and nan, or in JSON as null.
    """
    cdef const char* word = b"null" if as_json else b"-inf" if value < 0 else b"inf" if value > 0 else b"nan"
    cdef uint64_t digits
    if isfinite(value):
        digits = <uint64_t>rint(min(fabs(value) * powers_of_ten[decimals], 1e18))
        return print_decimal(out, signbit(value) != 0, digits, decimals)
    memcpy(out, word, 4)
    return out + 3 + (word[3] != 0)


cdef const void* address(array, kind, Py_ssize_t rows) except? NULL:
    """Return the address of an array's data, after checking that it has the dtype `kind` and at least `rows` items."""
    cdef Py_buffer view
    if array.dtype != kind or len(array) < rows:
        raise TypeError(f"a column must be an array of {rows} {kind}")
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)  # This refuses an array that is not contiguous.
    cdef const void* data = view.buf
    PyBuffer_Release(&view)
    return data


def print_columns(list columns, Py_ssize_t rows, int decimals=6, bint as_json=False):
    """Print the cells of each row one after another, and return the bytes of all the rows.

    No separators are added, so tabs and line ends must be columns too. Each of up to 32 columns is one of these:

    - bytes, which are repeated in every row;
    - a tuple (text, starts, stops), which gives row i the bytes text[starts[i]:stops[i]];
    - an array of int64, none of them negative;
    - an array of float64, printed with `decimals` decimals. With `as_json`, infinities and NaN become null.
    """
    if len(columns) > MOST_CELLS:
        raise ValueError(f"at most {MOST_CELLS} columns can be printed, not {len(columns)}")
    cdef Cell cells[MOST_CELLS]
    cdef Cell* cell
    cdef Py_ssize_t row, index, length, count = len(columns), capacity = 1
    for index, column in enumerate(columns):
        cell = cells + index
        if isinstance(column, bytes):
            cell.kind, cell.data, cell.length = TEXT, <bytes>column, len(column)
            capacity += rows * cell.length
        elif isinstance(column, tuple):
            text, starts, stops = column
            cell.kind, cell.data = SPANS, <const char*>address(text, "uint8", stops.max(initial=0))
            cell.starts = <const int64_t*>address(starts, "int64", rows)
            cell.stops = <const int64_t*>address(stops, "int64", rows)
            capacity += (stops - starts).sum()
        else:
            cell.kind = KINDS[column.dtype]
            cell.data = <const char*>address(column, column.dtype, rows)
            capacity += rows * NUMBER_BYTES
    lines = np.empty(capacity, np.uint8)
    cdef uint8_t[::1] memory = lines
    cdef uint8_t* out = &memory[0]
    with nogil:
        for row in range(rows):
            for index in range(count):
                cell = cells + index
                if cell.kind == TEXT:
                    for length in range(cell.length):
                        out[length] = cell.data[length]
                    out += cell.length
                elif cell.kind == SPANS:
                    length = cell.stops[row] - cell.starts[row]
                    memcpy(out, cell.data + cell.starts[row], length)
                    out += length
                elif cell.kind == WHOLE:
                    out = print_decimal(out, False, (<const int64_t*>cell.data)[row], 0)
                else:
                    out = print_fixed(out, (<const double*>cell.data)[row], decimals, as_json)
            check_index(out - &memory[0], capacity)
    return lines[: out - &memory[0]]
