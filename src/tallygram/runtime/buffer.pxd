# A block of memory that grows on demand. A Buffer starts as zeros, and whoever makes one frees its `data` with `free`.

from libc.stdint cimport uint8_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy

cdef enum:
    SPARE_CAPACITY = 400  # Added whenever a buffer grows, so that a small buffer seldom has to.

ctypedef struct Buffer:
    uint8_t* data
    Py_ssize_t size  # The bytes in use, for a buffer that is appended to.
    Py_ssize_t capacity


cdef inline int out_of_memory() except -1 with gil:
    raise MemoryError


cdef inline void* reserve(Buffer* buffer, Py_ssize_t size) except NULL nogil:
    """Make room for `size` bytes in all, and return the buffer's data, which may have moved."""
    cdef void* grown
    cdef Py_ssize_t capacity
    if size >= buffer.capacity:
        capacity = 2 * size + SPARE_CAPACITY
        grown = realloc(buffer.data, capacity)
        if grown == NULL:
            out_of_memory()
        buffer.data, buffer.capacity = <uint8_t*>grown, capacity
    return buffer.data


cdef inline uint8_t* room_for(Buffer* buffer, Py_ssize_t size) except NULL:
    """Make room for `size` more bytes, and return a pointer to the first unused byte."""
    return <uint8_t*>reserve(buffer, buffer.size + size) + buffer.size


cdef inline int append(Buffer* buffer, const char* text, Py_ssize_t length, uint8_t end) except -1:
    """Append `length` bytes of text, and then the byte `end`."""
    cdef uint8_t* out = room_for(buffer, length + 1)
    memcpy(out, text, length)
    out[length] = end
    buffer.size += length + 1
    return 0


cdef inline bytes bytes_of(const Buffer* buffer):
    """Return a copy of the bytes in use."""
    return (<char*>buffer.data)[: buffer.size] if buffer.size else b""
