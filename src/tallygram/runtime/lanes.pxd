# Sets of lanes. Kernels run up to 64 searches side by side, and each search is a *lane*, numbered from 0.
# A set of lanes is one 64-bit number, with a bit for each lane.

from libc.stdint cimport int64_t, uint64_t

from tallygram.runtime.native cimport lowest_bit

cdef enum:
    LANES = 64

ctypedef uint64_t Lanes


cdef inline Lanes first_lanes(int count) noexcept nogil:
    """Return the set of the lanes from 0 to count - 1."""
    return ~0ULL >> LANES - count if count else 0


cdef inline Lanes lane_if(int64_t lane, bint condition) noexcept nogil:
    """Return the set of just this lane if the condition holds, and otherwise the empty set. There is no branch."""
    return <Lanes>condition << lane


cdef inline int64_t take_lane(Lanes* lanes) noexcept nogil:
    """Remove the lowest lane of a set that is not empty, and return it."""
    cdef int64_t lane = lowest_bit(lanes[0])
    lanes[0] &= lanes[0] - 1
    return lane
