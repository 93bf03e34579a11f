"""Base-10 logarithms from double to single precision, several times faster than the C library's.

Taking them is otherwise the largest cost of estimation. The series is good to 1e-12, far below what is kept.
"""

from libc.math cimport INFINITY, log10
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    BATCH = 256

cdef uint64_t ROOT_HALF = 0x3FE6A09E667F3BCD, ONE = 0x3FF0000000000000, FRACTION = 0x000FFFFFFFFFFFFF


def fill_log10(const double[::1] values, float[:] out):
    """x = m 2^e with m from sqrt(1/2) to sqrt(2), and ln m = 2 (s + s^3/3 + ...) for s = (m - 1) / (m + 1)."""
    cdef Py_ssize_t start = 0, i, count
    cdef double mantissas[BATCH]
    cdef double exponents[BATCH]
    cdef float results[BATCH]
    cdef uint64_t bits
    cdef double s, z
    with nogil:
        while start < values.shape[0]:
            count = min(values.shape[0] - start, BATCH)
            for i in range(count):
                memcpy(&bits, &values[start + i], 8)
                bits += ONE - ROOT_HALF
                exponents[i] = <int32_t>(bits >> 52) - 1023
                bits = (bits & FRACTION) + ROOT_HALF
                memcpy(&mantissas[i], &bits, 8)
            for i in range(count):  # plain arithmetic, which the compiler vectorises
                s = (mantissas[i] - 1) / (mantissas[i] + 1)
                z = s * s
                s *= 1 + z * (1 / 3. + z * (1 / 5. + z * (1 / 7. + z * (1 / 9. + z * (1 / 11. + z * (1 / 13.))))))
                results[i] = <float>(s * 0.8685889638065036 + exponents[i] * 0.3010299956639812)
            for i in range(count):  # 0, and whatever else is not a normal number, takes the slow way
                out[start + i] = results[i] if 1e-300 < values[start + i] < 1e300 else slow_log10(values[start + i])
            start += count


cdef inline float slow_log10(double value) noexcept nogil:
    return -INFINITY if value == 0 else log10(value)
