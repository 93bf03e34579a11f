# Searches in lock step. A search is bound by cache misses, so each takes one step, asks for the memory of
# its next, and lets the others run while that arrives. index.py describes the index.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from tallygram.runtime.native cimport check_index, prefetch

cdef enum:
    NO_ROW = -1
    MAX_PROBES = 128
    SHORT_SPAN = 4  # so few rows lie in at most two cache lines
    INDEXED_SPAN = 64  # the index holds the followers of each history that has more
    PAGE_SLOTS = 1024
    MAX_SLOTS_TRIED = 128

ctypedef struct Array:
    const char* data
    int64_t stride  # in bytes
    int64_t size
    bint is_wide  # whether an integer has 64 bits

ctypedef struct OrderRows:  # the rows of one order
    Array words
    Array starts  # where the followers of each history start: `children` of the order below
    const uint32_t* index
    uint64_t index_pages
    uint32_t place_mask  # the bits of a slot that hold a place

ctypedef struct Probe:  # a search for `word` in the `span` rows from `row`
    const OrderRows* level
    int64_t row
    int64_t span
    int32_t word
    int32_t label


cdef inline int set_array(Array* out, array, str kinds) except -1:
    """Point at an array, which the caller keeps alive."""
    if array.dtype.str[1:] not in kinds.split() or array.ndim != 1:
        raise TypeError(f"a column of {array.dtype} where {kinds} belongs")
    out.data = <const char*><size_t>array.ctypes.data
    out.stride, out.size, out.is_wide = array.strides[0], len(array), array.itemsize == 8
    return 0


cdef inline uint32_t place_mask(int64_t vocabulary_size) noexcept nogil:
    cdef uint32_t mask = 1
    while mask < vocabulary_size:
        mask = 2 * mask + 1
    return mask


cdef inline int set_order_rows(OrderRows* level, words, starts, index, int64_t vocabulary_size) except -1:
    cdef Array slots
    set_array(&level.words, words, "i4")
    set_array(&level.starts, starts, "i4 i8")
    level.index_pages = 0
    if index is not None:
        set_array(&slots, index, "u4")
        if not index.flags.c_contiguous:
            raise TypeError("an index must be contiguous")
        level.index, level.index_pages = <const uint32_t*>slots.data, slots.size // PAGE_SLOTS
    level.place_mask = place_mask(vocabulary_size)
    return 0


cdef inline const void* cell(const Array* array, int64_t row) noexcept nogil:
    check_index(row, array.size)
    return array.data + row * array.stride


cdef inline int64_t integer_at(const Array* array, int64_t row) noexcept nogil:
    if array.is_wide:
        return (<const int64_t*>cell(array, row))[0]
    return (<const int32_t*>cell(array, row))[0]


cdef inline void prefetch_cell(const Array* array, int64_t row) noexcept nogil:
    prefetch(array.data + row * array.stride)


cdef inline int32_t word_at(const OrderRows* level, int64_t row) noexcept nogil:
    return (<const int32_t*>cell(&level.words, row))[0]


cdef inline float log_at(const Array* logs, int64_t row) noexcept nogil:
    return (<const float*>cell(logs, row))[0]


cdef inline bint aim(Probe* probe, const OrderRows* level, int64_t history) noexcept nogil:
    """Set the probe on the history's followers, and say whether it has any. A damaged range has none."""
    cdef int64_t start = integer_at(&level.starts, history), end = integer_at(&level.starts, history + 1)
    probe.level, probe.row, probe.span = level, start, <int64_t>(<uint64_t>end - <uint64_t>start)
    return (0 <= start) & (start < end) & (end <= level.words.size)


cdef inline uint64_t follower_hash(int64_t first_row, int32_t word) noexcept nogil:
    cdef uint64_t bits = ((<uint64_t>first_row << 32) + <uint32_t>word) * 0x9E3779B97F4A7C15ULL
    return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t home_slot(const OrderRows* level, uint64_t hash) noexcept nogil:
    return (hash >> 22 & 0xFFFFFFFFULL) * level.index_pages // 0x100000000ULL * PAGE_SLOTS + (hash >> 54)


cdef inline uint32_t fingerprint(const OrderRows* level, uint64_t hash) noexcept nogil:
    return <uint32_t>(hash << 10) & ~level.place_mask


cdef inline uint64_t next_slot(uint64_t slot) noexcept nogil:
    return slot - slot % PAGE_SLOTS + (slot + 1) % PAGE_SLOTS


cdef inline int64_t indexed_place(const Probe* probe, uint64_t hash) noexcept nogil:
    """The word's likely place among the followers, from 1; 0 if it is surely absent, or -1 for no answer."""
    cdef const OrderRows* level = probe.level
    cdef uint64_t slot = home_slot(level, hash)
    cdef uint32_t entry, wanted = fingerprint(level, hash)
    for _ in range(<int>MAX_SLOTS_TRIED):
        check_index(<int64_t>slot, <int64_t>level.index_pages * PAGE_SLOTS)
        entry = level.index[slot]
        if (entry == 0) | (entry & ~level.place_mask == wanted):
            entry &= level.place_mask
            return <int64_t>entry if entry <= probe.span else -1
        slot = next_slot(slot)
    return -1


cdef inline void halve(Probe* probe) noexcept nogil:
    cdef int64_t half = probe.span >> 1
    probe.row += half & -<int64_t>(word_at(probe.level, probe.row + half) <= probe.word)
    probe.span -= half


cdef inline bint prefetch_step(const Probe* probe) noexcept nogil:
    """Ask for the rows that the next step reads, and say whether the span is still long."""
    cdef int64_t is_long = probe.span > SHORT_SPAN, half = probe.span >> 1
    prefetch_cell(&probe.level.words, probe.row + (half & -is_long))
    prefetch_cell(&probe.level.words, probe.row + half + (probe.span - 1 - half & is_long - 1))
    return is_long


cdef inline void run_probes(Probe* probes, int count) noexcept nogil:
    """Narrow each probe to at most SHORT_SPAN rows."""
    cdef Probe* searching[MAX_PROBES + 1]
    cdef Probe* indexed[MAX_PROBES + 1]
    cdef uint64_t hashes[MAX_PROBES]
    cdef int64_t places[MAX_PROBES]
    cdef Probe* probe
    cdef int i, before, search_count = 0, index_count = 0
    cdef bint is_indexed
    check_index(count, MAX_PROBES + 1)
    for i in range(count):
        is_indexed = (probes[i].span > INDEXED_SPAN) & (probes[i].level.index_pages != 0)
        searching[search_count] = indexed[index_count] = probes + i
        index_count += is_indexed
        search_count += not is_indexed
    for i in range(index_count):
        hashes[i] = follower_hash(indexed[i].row, indexed[i].word)
        prefetch(indexed[i].level.index + home_slot(indexed[i].level, hashes[i]))
    before, search_count = search_count, 0
    for i in range(before):
        searching[search_count] = searching[i]
        search_count += prefetch_step(searching[i])
    for i in range(index_count):
        places[i] = indexed_place(indexed[i], hashes[i])
        if places[i] > 0:
            prefetch_cell(&indexed[i].level.words, indexed[i].row + places[i] - 1)
    while search_count:
        before, search_count = search_count, 0
        for i in range(before):
            probe = searching[i]
            halve(probe)
            searching[search_count] = probe
            search_count += prefetch_step(probe)
    for i in range(index_count):
        probe = indexed[i]
        if places[i] == 0:
            probe.span = 0
        elif places[i] > 0 and word_at(probe.level, probe.row + places[i] - 1) == probe.word:
            probe.row, probe.span = probe.row + places[i] - 1, 1
        while probe.span > 1:  # rare: another n-gram has the same fingerprint
            halve(probe)


cdef inline int64_t found_row(Probe* probe) noexcept nogil:
    """After `run_probes`: the word's row, or NO_ROW."""
    if probe.span == 0:
        return NO_ROW
    halve(probe)
    halve(probe)
    return probe.row | -<int64_t>(word_at(probe.level, probe.row) != probe.word)
