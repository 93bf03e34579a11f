# What all kernels share: the two widths of a row index, a prefetch hint and a check for raw pointers.

from libc.stdint cimport int32_t, int64_t

ctypedef fused row_t:
    int32_t
    int64_t

cdef extern from *:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define tg_prefetch(address) __builtin_prefetch(address)
    #elif defined(_M_X64)
    #include <xmmintrin.h>
    #define tg_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
    #else
    #define tg_prefetch(address) ((void)0)
    #endif

    #define tg_check_index(index, size) \\
        if (TALLYGRAM_BOUNDS_CHECKS && !(0 <= (index) && (index) < (size))) \\
            Py_FatalError("index out of bounds in a tallygram kernel")
    """
    void prefetch "tg_prefetch"(const void* address) noexcept nogil
    # Cython checks only memory views; this does the same for a pointer, in the same builds.
    void check_index "tg_check_index"(int64_t index, int64_t size) noexcept nogil
    const bint BOUNDS_CHECKS "TALLYGRAM_BOUNDS_CHECKS"
