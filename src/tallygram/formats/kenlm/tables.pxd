# KenLM's hash tables. A slot starts with an n-gram's 64-bit key, which is 0 if the slot is empty, and floats follow it.
# A search starts at the key modulo the number of slots, and steps on by one.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tallygram.runtime.native cimport check_index, high_product, lowest_bit, prefetch

ctypedef struct Table:
    uint8_t* data
    uint64_t slots
    uint64_t reciprocal  # 2^64 / slots, rounded down, so that a product takes the place of a division
    int64_t stride
    int64_t most_tried  # ends the search in a damaged table that has no empty slot


cdef inline int set_table(Table* table, slots, int64_t most_tried) except -1:
    """Point at an array of slots, which the caller keeps alive."""
    table.data, table.stride, table.slots = <uint8_t*><size_t>slots.ctypes.data, slots.itemsize, len(slots)
    table.reciprocal, table.most_tried = 0xFFFFFFFFFFFFFFFFULL // table.slots, min(most_tried, len(slots))
    return 0


# The key of a word is its id. That of a longer n-gram is suffix_term(key of its suffix) ^ word_term(its first word).

cdef inline uint64_t suffix_term(uint64_t key) noexcept nogil:
    return key * 8978948897894561157ULL


cdef inline uint64_t word_term(uint32_t word) noexcept nogil:
    return (<uint64_t>word + 1) * 17894857484156487943ULL


cdef inline uint64_t home_of(const Table* table, uint64_t key) noexcept nogil:
    cdef uint64_t rest = key - high_product(key, table.reciprocal) * table.slots
    return rest - table.slots if rest >= table.slots else rest


cdef inline uint64_t key_at(const Table* table, uint64_t slot) noexcept nogil:
    cdef uint64_t key
    check_index(<int64_t>slot, <int64_t>table.slots)
    memcpy(&key, table.data + slot * table.stride, 8)
    return key


cdef inline void prefetch_slots(const Table* table, uint64_t home) noexcept nogil:
    """The two cache lines in which a search from this slot nearly always ends."""
    prefetch(table.data + home * table.stride)
    prefetch(table.data + home * table.stride + 64)


cdef inline uint64_t ask_for(const Table* table, uint64_t key) noexcept nogil:
    """The key's home slot, whose memory is then on its way."""
    cdef uint64_t slot = home_of(table, key)
    prefetch_slots(table, slot)
    return slot


cdef inline int64_t search(const Table* table, uint64_t key, uint64_t slot) noexcept nogil:
    """From the key's home on, the first slot that holds it or is empty. In a damaged table it may be neither.

    Four slots are compared at once, since a branch for each would be mispredicted about as often as not.
    """
    cdef uint64_t ends, found
    cdef int64_t tried = 0
    cdef int i
    while tried < table.most_tried:
        if slot + 4 < table.slots:
            ends = 0
            for i in range(4):
                found = key_at(table, slot + i)
                ends |= ((found == key) | (found == 0)) << i
            if ends:
                return slot + lowest_bit(ends)
            slot, tried = slot + 4, tried + 4
        else:
            found = key_at(table, slot)
            if found == key or found == 0:
                break
            slot, tried = slot + 1 if slot + 1 < table.slots else 0, tried + 1
    return slot
