# A trie of words' spellings. A spelling is a run of symbols, each a number below SYMBOLS; alphabet.py makes them.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t

cdef enum:
    SYMBOLS = 32  # as many as a node's mask has bits
    NOWHERE = 0  # the node of any spelling that no word starts with; it has no children and no words
    ROOT = 1

ctypedef struct Node:
    uint32_t mask  # bit s is set if symbol s leads to a child
    int32_t children  # the first of them; the others follow it, in the order of their symbols
    int32_t words  # where the words with exactly this spelling start in the trie's `words`; NO_WORD ends them
    float best_log_prob  # the highest unigram score of a word here or below


@cython.final
cdef class SpellingTrie:
    cdef Node* nodes
    cdef int32_t* words
    cdef int32_t* parents
    cdef uint8_t* last_symbols  # for each node, the symbol that leads to it
    cdef list arrays  # which own that memory


cdef inline int32_t count_bits(uint32_t bits) noexcept nogil:
    """By sums of 2, 4 and 8 bits, since not every processor that a wheel runs on has an instruction for it."""
    bits -= bits >> 1 & 0x55555555U
    bits = (bits & 0x33333333U) + (bits >> 2 & 0x33333333U)
    return <uint32_t>((bits + (bits >> 4) & 0x0F0F0F0FU) * 0x01010101U) >> 24


cdef inline int32_t child(const Node* node, uint8_t symbol) noexcept nogil:
    cdef uint32_t bit = 1U << symbol
    return node.children + count_bits(node.mask & bit - 1) if node.mask & bit else NOWHERE
