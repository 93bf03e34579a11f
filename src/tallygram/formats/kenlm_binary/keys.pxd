# The 64-bit keys under which a KenLM probing file stores n-grams.
#
# The key of a unigram is its word id. The key of a longer n-gram is
#     suffix_term(the key of its suffix) ^ word_term(its first word).

from libc.stdint cimport uint32_t, uint64_t

cdef inline uint64_t suffix_term(uint64_t key) noexcept nogil:
    return key * 8978948897894561157ULL


cdef inline uint64_t word_term(uint32_t word) noexcept nogil:
    return (<uint64_t>word + 1) * 17894857484156487943ULL
