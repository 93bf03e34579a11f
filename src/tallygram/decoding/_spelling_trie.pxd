# A trie of words' spellings. A spelling is a run of symbols, each a number below SYMBOLS; alphabet.py makes them.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t

from tallygram.runtime.native cimport count_ones

cdef enum:
    SYMBOLS = 32  # as many as a node's mask has bits
    NOWHERE = 0  # the node of any spelling that no word starts with; it has no children and no words
    ROOT = 1

ctypedef struct Node:
    uint32_t mask  # bit s is set if symbol s leads to a child
    int32_t children  # the index of the first child; the others follow it, in the order of their symbols
    # The offset in the trie's `words` of the words with exactly this spelling. NO_WORD ends their list.
    int32_t words
    float best_log_prob  # the highest unigram score of a word here or below


@cython.final
cdef class SpellingTrie:
    cdef Node* nodes
    cdef int32_t* words
    cdef int32_t* parents
    cdef uint8_t* last_symbols  # for each node, the symbol that leads to it
    cdef list arrays  # the NumPy arrays that own the memory behind those pointers


cdef inline int32_t child(const Node* node, uint8_t symbol) noexcept nogil:
    """Return the index of the node that this symbol leads to, or NOWHERE if no word continues with it."""
    cdef uint32_t bit = 1U << symbol
    return node.children + count_ones(node.mask & bit - 1) if node.mask & bit else NOWHERE
