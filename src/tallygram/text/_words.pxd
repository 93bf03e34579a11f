cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

cdef enum:
    NO_WORD = -1
    SPLIT_TOKENS = 128  # the most that one call of `split` finds

ctypedef struct Slot:  # most words fit whole, so that finding one costs one cache line
    uint64_t head  # the first eight bytes
    uint32_t tail  # the next three, and the length up to 255; 0 in an empty slot
    int32_t id

ctypedef struct Framing:
    int32_t start_id
    int32_t end_id
    int32_t unknown_id
    bint training  # add new words, and skip markers inside a line
    bint keep_blank
    bint bos
    bint eos
    int64_t stray_markers
    int64_t unlisted_words


@cython.final
cdef class WordTable:
    cdef readonly int32_t size
    cdef object slot_array, text_array, offset_array
    cdef Slot* slots
    cdef uint8_t* text
    cdef int64_t* offsets
    cdef int64_t text_capacity
    cdef uint64_t slot_count
    cdef int shift

    cdef int reserve(self, int64_t words, int64_t text_bytes) except -1
    cdef int32_t insert(self, const uint8_t* word, int64_t length) except -2 nogil
    cdef int32_t find(self, const uint8_t* word, int64_t length) noexcept nogil
    cdef int look_up(
        self, const uint8_t** edges, int count, const uint8_t* limit, bint add, int32_t* ids
    ) except -1 nogil
    cdef Py_ssize_t look_up_line(
        self, const uint8_t* at, const uint8_t* end, const uint8_t* limit, bint listed, bint add, int32_t* ids
    ) except -1 nogil
    cdef Py_ssize_t encode_line(
        self, const uint8_t* at, const uint8_t* end, const uint8_t* limit, bint listed, Framing* framing,
        int32_t* ids
    ) except -1 nogil


cdef inline int split(
    const uint8_t* at, const uint8_t* end, const uint8_t* is_separator, const uint8_t** edges
) noexcept nogil:
    """Count the next tokens, and put where each starts and ends in `edges`. No branch depends on a byte."""
    cdef int found = 0
    cdef uint8_t before = 1, this
    while at < end and found < 2 * SPLIT_TOKENS:
        this = is_separator[at[0]]
        edges[found] = at
        found += this ^ before
        before = this
        at += 1
    if found & 1:
        edges[found] = end
    return (found + 1) >> 1


cdef inline void mark_ascii_spaces(uint8_t* is_separator) noexcept nogil:
    cdef int byte
    for byte in range(256):
        is_separator[byte] = byte == 32 or 9 <= byte <= 13
