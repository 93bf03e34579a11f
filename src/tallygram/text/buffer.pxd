# Bytes that grow at their end. Whoever makes a Buffer frees its `data` with PyMem_Free.

from cpython.mem cimport PyMem_Realloc
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

ctypedef struct Buffer:
    uint8_t* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef inline uint8_t* room_for(Buffer* buffer, Py_ssize_t size) except NULL:
    """The end, after which so many bytes may be written."""
    cdef void* grown
    if buffer.size + size >= buffer.capacity:
        buffer.capacity = 2 * (buffer.size + size) + 400
        grown = PyMem_Realloc(buffer.data, buffer.capacity)
        if grown == NULL:
            raise MemoryError
        buffer.data = <uint8_t*>grown
    return buffer.data + buffer.size


cdef inline int append(Buffer* buffer, const char* text, Py_ssize_t length, uint8_t end) except -1:
    cdef uint8_t* out = room_for(buffer, length + 1)
    memcpy(out, text, length)
    out[length] = end
    buffer.size += length + 1
    return 0


cdef inline bytes bytes_of(const Buffer* buffer):
    return (<char*>buffer.data)[: buffer.size] if buffer.size else b""
