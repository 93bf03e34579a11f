"""Base-10 logarithms from double to single precision, several times faster than the C library's.

Taking them is otherwise the largest cost of estimation. The series is good to 1e-12, far below what is kept.
"""

from libc.math cimport INFINITY, log10
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef enum:
    BATCH = 256
    CENTRES = 512
    STEP_BITS = 52 - 9  # of a double's fraction, below those that pick a centre

cdef extern from *:
    const uint64_t THREE_QUARTERS "0x3FE8000000000000ULL"  # each is the bits of a double
    const uint64_t LEAST_NORMAL "0x0010000000000000ULL"

cdef double inverses[CENTRES]
cdef double centre_logs[CENTRES]
cdef double power_logs[4096]  # of 2^e, by the low 12 bits of e


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef int place
for place in range(CENTRES):
    inverses[place] = 1 / from_bits(THREE_QUARTERS + (<uint64_t>place << STEP_BITS))
    centre_logs[place] = 0 - log10(inverses[place])
for place in range(-2048, 2048):
    power_logs[place & 4095] = place * log10(2)


def fill_log10(const double[::1] values, float[:] out):
    """x = 2^e c (1 + r), for the nearest centre c from 3/4 to 3/2, and ln(1 + r) = r - r^2/2 + r^3/3 - r^4/4.

    One centre is 1, so that a logarithm near 0 keeps its precision. Short loops let the processor overlap more steps.
    """
    cdef Py_ssize_t start = 0, i, count
    cdef double ratios[BATCH]
    cdef double rough[BATCH]
    cdef float results[BATCH]
    cdef uint64_t bits, steps, any_odd
    cdef double r, log_e = 0.4342944819032518
    with nogil:
        while start < values.shape[0]:
            count, any_odd = min(values.shape[0] - start, BATCH), 0
            for i in range(count):
                memcpy(&bits, &values[start + i], 8)
                any_odd |= bits - LEAST_NORMAL | bits + LEAST_NORMAL
                steps = bits - THREE_QUARTERS + (1ULL << STEP_BITS - 1)
                ratios[i] = from_bits(bits - (steps >> 52 << 52)) * inverses[steps >> STEP_BITS & CENTRES - 1]
                rough[i] = power_logs[steps >> 52] + centre_logs[steps >> STEP_BITS & CENTRES - 1]
            for i in range(count):  # plain arithmetic, which the compiler vectorises
                r = ratios[i] - 1
                r = r * (log_e - r * (log_e / 2)) + r * r * r * (log_e / 3 - r * (log_e / 4))
                results[i] = <float>(rough[i] + r)
            for i in range(count if any_odd >> 63 else 0):  # 0, and whatever else is not a positive normal number
                if not 1e-300 < values[start + i] < 1e300:
                    results[i] = -INFINITY if values[start + i] == 0 else log10(values[start + i])
            for i in range(count):
                out[start + i] = results[i]
            start += count
