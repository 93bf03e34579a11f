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

ctypedef struct Followers:  # some rows of the next order
    int64_t first
    int64_t count

ctypedef const OrderRows* OrderForEach

ctypedef fused orders_t:  # one order for all searches, which as a copy can stay in registers, or one for each
    OrderRows
    OrderForEach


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


cdef inline Followers followers_of(const OrderRows* level, int64_t history) noexcept nogil:
    """A damaged range has none. Where there are none, the first is 0."""
    cdef uint64_t start = integer_at(&level.starts, history), end = integer_at(&level.starts, history + 1)
    cdef uint64_t has_any = -<uint64_t>((start < end) & (end <= <uint64_t>level.words.size))
    return Followers(start & has_any, end - start & has_any)


cdef inline uint64_t follower_hash(int64_t first_row, int32_t word) noexcept nogil:
    cdef uint64_t bits = ((<uint64_t>first_row << 32) + <uint32_t>word) * 0x9E3779B97F4A7C15ULL
    return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t home_slot(const OrderRows* level, uint64_t hash) noexcept nogil:
    return (hash >> 22 & 0xFFFFFFFFULL) * level.index_pages // 0x100000000ULL * PAGE_SLOTS + (hash >> 54)


cdef inline uint32_t fingerprint(const OrderRows* level, uint64_t hash) noexcept nogil:
    return <uint32_t>(hash << 10) & ~level.place_mask


cdef inline uint64_t next_slot(uint64_t slot) noexcept nogil:
    return slot - slot % PAGE_SLOTS + (slot + 1) % PAGE_SLOTS


cdef inline int64_t indexed_place(const OrderRows* level, uint64_t slot, uint32_t wanted) noexcept nogil:
    """The likely place of a fingerprint's word among the followers, from 1; 0 if it is surely absent."""
    cdef uint32_t entry
    for _ in range(<int>MAX_SLOTS_TRIED):
        check_index(<int64_t>slot, <int64_t>level.index_pages * PAGE_SLOTS)
        entry = level.index[slot]
        if (entry == 0) | (entry & ~level.place_mask == wanted):
            return entry & level.place_mask
        slot = next_slot(slot)
    return 1  # the word may have found no free slot, so let the rows decide


cdef inline Followers halved(const OrderRows* level, Followers among, int32_t word) noexcept nogil:
    """The half in which the word would be."""
    cdef int64_t half = among.count >> 1
    return Followers(among.first + (half & -<int64_t>(word_at(level, among.first + half) <= word)), among.count - half)


cdef inline void find_rows(orders_t orders, int count, int64_t* rows, const int32_t* words) noexcept nogil:
    """Turn each history's row into that of its word after it, or NO_ROW. No order may be empty.

    Hardly any branch depends on the data: a search joins a list by being written to its end, which may then move on.
    """
    cdef int64_t spans[MAX_PROBES]
    cdef int64_t places[MAX_PROBES]  # for each indexed search its home slot, and then its `indexed_place`
    cdef uint32_t fingerprints[MAX_PROBES]
    cdef int indexed[MAX_PROBES + 1]
    cdef int halving[MAX_PROBES + 1]
    cdef int i, j, before, index_count = 0, halving_count = 0
    cdef const OrderRows* first
    cdef const OrderRows* level
    cdef Followers among
    cdef uint64_t hash
    cdef int64_t row
    cdef bint is_indexed, has_read_index = False
    if orders_t is OrderRows:
        first = &orders
    else:
        first = orders
    check_index(count, MAX_PROBES + 1)
    for i in range(count):
        level = first + i * (orders_t is OrderForEach)
        among = followers_of(level, rows[i])
        rows[i], spans[i], is_indexed = among.first, among.count, (among.count > INDEXED_SPAN) & (level.index_pages > 0)
        indexed[index_count] = halving[halving_count] = i
        index_count += is_indexed
        halving_count += (among.count > SHORT_SPAN) & (not is_indexed)
        prefetch_cell(&level.words, among.first + (among.count >> 1) & <int64_t>is_indexed - 1)
    for j in range(index_count):
        i = indexed[j]
        level, hash = first + i * (orders_t is OrderForEach), follower_hash(rows[i], words[i])
        places[j], fingerprints[j] = home_slot(level, hash), fingerprint(level, hash)
        prefetch(level.index + places[j])
    while halving_count or not has_read_index:
        before, halving_count = halving_count, 0
        for j in range(before):
            i = halving[halving_count] = halving[j]
            level = first + i * (orders_t is OrderForEach)
            among = halved(level, Followers(rows[i], spans[i]), words[i])
            rows[i], spans[i] = among.first, among.count
            halving_count += among.count > SHORT_SPAN
            prefetch_cell(&level.words, among.first + (among.count >> 1))
        for j in range(0 if has_read_index else index_count):
            i = indexed[j]
            level = first + i * (orders_t is OrderForEach)
            places[j] = min(indexed_place(level, places[j], fingerprints[j]), spans[i])
            prefetch_cell(&level.words, rows[i] + places[j] - 1 & -<int64_t>(places[j] > 0))
        has_read_index = True
    for j in range(index_count):
        i = indexed[j]
        level, row = first + i * (orders_t is OrderForEach), rows[i] + places[j] - 1 & -<int64_t>(places[j] > 0)
        if (places[j] > 0) & (word_at(level, row) != words[i]):  # rare: another n-gram has the same fingerprint
            among = Followers(rows[i], spans[i])
            while among.count > 1:
                among = halved(level, among, words[i])
            row = among.first
        rows[i], spans[i] = row, places[j] > 0
    for i in range(count):
        level = first + i * (orders_t is OrderForEach)
        row = halved(level, halved(level, Followers(rows[i], spans[i]), words[i]), words[i]).first
        rows[i] = row | -<int64_t>((word_at(level, row) != words[i]) | (spans[i] == 0))
