cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tallygram.runtime.key_tables cimport KeyTable
from tallygram.runtime.native cimport bytes_among, lowest_bit

cdef enum:
    NO_WORD = -1
    UNLISTED = -2  # in a query, a word outside the vocabulary, which gets only a share of what <unk> gets
    SPLIT_TOKENS = 128  # the most that one call of `split` finds
    SPLIT_EDGES = 2 * SPLIT_TOKENS + 64  # the room that it needs for them
    # Tokens that came as a list may hold white space, so they are joined by bytes that UTF-8 never uses.
    LIST_TOKEN_BYTE = 0xFF
    LIST_LINE_BYTE = 0xFE

cdef enum Separators:
    WHITE_SPACE = 0  # the six ASCII spaces
    LIST_BYTES = 1
    FIELD_SPACE = 2  # space, tab and line feed, which part the fields of ARPA and count files

ctypedef struct Slot:  # most words fit whole, so that finding one costs one cache line
    uint64_t head  # the first eight bytes
    uint32_t tail  # the next three, and the length up to 255; 0 in an empty slot
    int32_t id

ctypedef struct Framing:
    int32_t start_id
    int32_t end_id
    int32_t unknown_id
    int32_t unlisted_id  # what a word outside the table becomes: UNLISTED, or the id of <unk>
    bint training  # add new words, and skip markers inside a line
    bint keep_blank
    bint bos
    bint eos
    int64_t stray_markers
    int64_t unlisted_words
    bint learning  # add new words, as training does, though this is a query


@cython.final
cdef class WordTable:
    cdef readonly int32_t size
    cdef public int32_t unknown_alias  # the id of another spelling of <unk>, or UNLISTED if there is none
    cdef public bint holds_hashes  # whether each word but the special ones is held as its `murmur_hash`
    cdef WordTable below  # if there is one, its words come first, and ours are numbered from `first_id`
    cdef readonly int32_t first_id
    cdef object slot_array, text_array, offset_array
    cdef Slot* slots
    cdef uint8_t* text
    cdef int64_t* offsets
    cdef int64_t text_capacity
    cdef uint64_t slot_count
    cdef int shift
    # For a table `in_file`: that file's slots, the number of its words, and a call for spellings that are yet unread.
    cdef KeyTable file_slots
    cdef object file_slot_array, read_spellings
    cdef uint32_t file_words

    cdef int reserve(self, int64_t words, int64_t text_bytes) except -1
    cdef int32_t insert(self, const uint8_t* word, int64_t length) except -2 nogil
    cdef int need_spellings(self) except -1
    cdef inline int32_t id_in_file(self, uint64_t key, uint64_t slot) noexcept nogil
    cdef int32_t find(self, const uint8_t* word, int64_t length) noexcept nogil
    cdef int look_up(
        self, const uint8_t** edges, int count, const uint8_t* limit, bint add, int32_t* ids
    ) except -1 nogil
    cdef Py_ssize_t look_up_line(
        self, const uint8_t* at, const uint8_t* end, const uint8_t* limit, Separators separators, bint add, int32_t* ids
    ) except -1 nogil
    cdef Py_ssize_t encode_line(
        self, const uint8_t* at, const uint8_t* end, const uint8_t* limit, bint listed, Framing* framing,
        int32_t* ids
    ) except -1 nogil


cdef inline uint64_t murmur_hash(const uint8_t* word, int64_t length, const uint8_t* limit) noexcept nogil:
    """Austin Appleby's MurmurHash64A with the seed 0, by which KenLM's files know a word.

    It is quicker where it may read on, up to a `limit`.
    """
    cdef uint64_t factor = 0xC6A4A7935BD1E995ULL, hash = <uint64_t>length * factor, chunk
    cdef int64_t at
    for at in range(0, length - 7, 8):
        memcpy(&chunk, word + at, 8)
        chunk *= factor
        hash = (hash ^ (chunk ^ chunk >> 47) * factor) * factor
    chunk = 0
    if limit - word >= length + 8:
        memcpy(&chunk, word + (length & ~7), 8)
        chunk &= (1ULL << 8 * (length & 7)) - 1
    else:
        memcpy(&chunk, word + (length & ~7), length & 7)
    hash = (hash ^ chunk) * (factor if length & 7 else 1)
    hash = (hash ^ hash >> 47) * factor
    return hash ^ hash >> 47


cdef inline uint64_t separator_bits(const uint8_t* at, Separators separators) noexcept nogil:
    """One bit for each of 64 bytes."""
    if separators == LIST_BYTES:
        return bytes_among(at, LIST_TOKEN_BYTE, 0, LIST_TOKEN_BYTE)
    return bytes_among(at, c"\t", 4 if separators == WHITE_SPACE else 1, c" ")


cdef inline int split(
    const uint8_t* at, const uint8_t* end, const uint8_t* limit, Separators separators, const uint8_t** edges
) noexcept nogil:
    """Count the next tokens, and put where each starts and ends in `edges`. Reads nothing from `limit` on."""
    cdef uint8_t padded[64]
    cdef const uint8_t** edge = edges
    cdef uint64_t bits, changes, before = 1
    while at < end and edge < edges + 2 * SPLIT_TOKENS:
        if limit - at < 64:
            memset(padded, 0, 64)
            memcpy(padded, at, limit - at)
        bits = separator_bits(at if limit - at >= 64 else <const uint8_t*>padded, separators)
        if end - at < 64:
            bits |= ~0ULL << end - at
        changes, before = bits ^ (bits << 1 | before), bits >> 63
        while changes:
            edge[0] = at + lowest_bit(changes)
            edge, changes = edge + 1, changes & changes - 1
        at += min(64, end - at)
    edge[0] = end
    return min(edge + 1 - edges >> 1, SPLIT_TOKENS)


cdef inline Py_ssize_t frame(int32_t* ids, Py_ssize_t size, Framing* framing, int32_t unknown_alias) noexcept nogil:
    """Put the markers around the words in ids[1:size], and return how many ids the sentence then has."""
    cdef Py_ssize_t i, first = 1, last = size
    cdef int32_t word, start_id = framing.start_id, end_id = framing.end_id
    cdef bint eos
    while first < last and ids[first] == start_id:
        first += 1
    while first < last and ids[last - 1] == end_id:
        last -= 1
    ids[0] = start_id if framing.bos or first > 1 else NO_WORD
    eos = framing.eos or last < size
    size = 1
    for i in range(first, last):
        word = ids[i]
        if word == start_id or word == end_id:
            framing.stray_markers += 1
            if framing.training:
                continue
            word = framing.unlisted_id
        elif word == NO_WORD:
            framing.unlisted_words += 1
            word = framing.unlisted_id
        elif word == unknown_alias:
            word = framing.unknown_id
        ids[size] = word
        size += 1
    if size == 1 and not framing.keep_blank:
        return 0
    ids[size] = end_id
    return size + eos
