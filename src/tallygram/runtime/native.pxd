# What all kernels share: the widths of a row index and of a word id, a few intrinsics and a check for raw pointers.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused row_t:
    int32_t
    int64_t

ctypedef fused id_t:
    uint8_t
    uint16_t
    int32_t

cdef extern from *:
    """
    #if defined(__GNUC__) || defined(__clang__)
    /* Without the empty statement, GCC drops a function that does nothing but prefetch. */
    #define tg_prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    #elif defined(_M_X64)
    #include <xmmintrin.h>
    #define tg_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
    #else
    #define tg_prefetch(address) ((void)0)
    #endif

    #if defined(_MSC_VER)
    #include <intrin.h>
    #define tg_high_product(a, b) __umulh(a, b)
    static __inline int tg_lowest_bit(unsigned __int64 bits) {
        unsigned long place;
        _BitScanForward64(&place, bits);
        return (int)place;
    }
    #else
    #define tg_lowest_bit(bits) __builtin_ctzll(bits)
    #define tg_high_product(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
    #endif

    static inline int tg_count_ones(uint64_t bits) {
    #if defined(__GNUC__) && defined(__linux__) && defined(__x86_64__)
        /* The oldest x86-64 processors lack the instruction, so the compiler may not use it by itself. */
        if (__builtin_expect(!!__builtin_cpu_supports("popcnt"), 1)) {
            __asm__ volatile("popcnt %0, %0" : "+r"(bits) : : "cc");
            return (int)bits;
        }
    #endif
        bits -= bits >> 1 & 0x5555555555555555ULL;
        bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL);
        return (int)(((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56);
    }

    #if defined(__SSE2__) || defined(_M_X64)
    #include <emmintrin.h>
    static inline int tg_zero_or_matching(const uint32_t *eight, uint32_t mask, uint32_t wanted) {
        __m128i ends[2];
        for (int i = 0; i < 2; i++) {
            __m128i four = _mm_loadu_si128((const __m128i *)eight + i);
            __m128i matches = _mm_cmpeq_epi32(_mm_and_si128(four, _mm_set1_epi32(mask)), _mm_set1_epi32(wanted));
            ends[i] = _mm_or_si128(matches, _mm_cmpeq_epi32(four, _mm_setzero_si128()));
        }
        return _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(ends[0], ends[1]), _mm_setzero_si128()));
    }
    #else
    static inline int tg_zero_or_matching(const uint32_t *eight, uint32_t mask, uint32_t wanted) {
        int bits = 0;
        for (int i = 0; i < 8; i++) bits |= ((eight[i] == 0) | ((eight[i] & mask) == wanted)) << i;
        return bits;
    }
    #endif

    static inline uint64_t tg_unpredictable(uint64_t value) {
    #if defined(__GNUC__)
        __asm__("" : "+r"(value));
    #endif
        return value;
    }

    #define tg_check_index(index, size) \\
        if (TALLYGRAM_BOUNDS_CHECKS && !(0 <= (index) && (index) < (size))) \\
            Py_FatalError("index out of bounds in a tallygram kernel")
    """
    void prefetch "tg_prefetch"(const void* address) noexcept nogil
    int lowest_bit "tg_lowest_bit"(uint64_t bits) noexcept nogil  # the place of the lowest bit set
    int count_ones "tg_count_ones"(uint64_t bits) noexcept nogil
    uint64_t high_product "tg_high_product"(uint64_t a, uint64_t b) noexcept nogil  # the top 64 bits of a * b
    # A bit for each of eight numbers, which is set if that is 0 or if its bits under the mask are the wanted ones.
    int zero_or_matching "tg_zero_or_matching"(const uint32_t* eight, uint32_t mask, uint32_t wanted) noexcept nogil
    # Around `a if condition else b`, this leads the compiler to a conditional move, where it might have branched.
    uint64_t unpredictable "tg_unpredictable"(uint64_t value) noexcept nogil
    # Cython checks only memory views; this does the same for a pointer, in the same builds.
    void check_index "tg_check_index"(int64_t index, int64_t size) noexcept nogil
    const bint BOUNDS_CHECKS "TALLYGRAM_BOUNDS_CHECKS"
