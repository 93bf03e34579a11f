# Binary searches in lock step. A search is bound by cache misses, so each takes one step, asks for the
# memory of its next, and lets the others run while that arrives.

from libc.stdint cimport int32_t, int64_t

from tallygram._native cimport check_index, prefetch

cdef enum:
    NO_ROW = -1
    MAX_PROBES = 128
    LINE_WORDS = 16  # a range this short lies in at most two cache lines

ctypedef struct Level:  # the rows of one order
    const int32_t* word
    int64_t size
    const void* starts  # where the followers of each history start: `children` of the order below
    int64_t histories
    bint wide_starts

ctypedef struct Probe:  # a search for `word` in the `span` words from `at`
    const int32_t* at
    int64_t span
    int32_t word
    int32_t label


cdef inline int set_level(Level* level, words, starts) except -1:
    """Point at two contiguous arrays, which the caller keeps alive."""
    if words.dtype != "i4" or starts.dtype not in ("i4", "i8") or len(starts) == 0:
        raise TypeError("not the columns of a trie")
    level.word, level.size = <const int32_t*>address_of(words), len(words)
    level.starts, level.histories = address_of(starts), len(starts) - 1
    level.wide_starts = starts.itemsize == 8
    return 0


cdef inline const void* address_of(array) except? NULL:
    if not array.flags.c_contiguous:
        raise TypeError("a column must be contiguous")
    return <const void*><size_t>array.__array_interface__["data"][0]


cdef inline void prefetch_followers(const Level* level, int64_t history) noexcept nogil:
    prefetch(<const char*>level.starts + (history << (2 + level.wide_starts)))


cdef inline bint aim(Probe* probe, const Level* level, int64_t history) noexcept nogil:
    """Set the probe on the history's followers, if it has any. A damaged range counts as none."""
    cdef int64_t start, end
    check_index(history, level.histories)
    if level.wide_starts:
        start, end = (<const int64_t*>level.starts)[history], (<const int64_t*>level.starts)[history + 1]
    else:
        start, end = (<const int32_t*>level.starts)[history], (<const int32_t*>level.starts)[history + 1]
    if not 0 <= start < end <= level.size:
        return False
    probe.at, probe.span = level.word + start, end - start
    return True


cdef inline void halve(Probe* probe) noexcept nogil:
    cdef int64_t half = probe.span >> 1
    probe.at += half & -<int64_t>(probe.at[half] <= probe.word)
    probe.span -= half


cdef inline bint prefetch_step(const Probe* probe) noexcept nogil:
    """Ask for the words that the next step reads, and say whether the range is still long."""
    cdef bint is_long = probe.span > LINE_WORDS
    prefetch(probe.at + (probe.span >> 1 if is_long else 0))
    prefetch(probe.at + (probe.span >> 1 if is_long else probe.span - 1))
    return is_long


cdef inline void run_probes(Probe* probes, int count) noexcept nogil:
    """Leave each probe at its word, or at another one if that is absent."""
    cdef Probe* running[MAX_PROBES]
    cdef Probe* probe
    cdef int i, was_running, still_running = 0
    check_index(count, MAX_PROBES + 1)
    for i in range(count):
        running[still_running] = probes + i
        still_running += prefetch_step(probes + i)
    while still_running:
        was_running, still_running = still_running, 0
        for i in range(was_running):
            probe = running[i]
            halve(probe)
            running[still_running] = probe
            still_running += prefetch_step(probe)
    for i in range(count):
        probe = probes + i
        halve(probe)
        halve(probe)
        halve(probe)
        halve(probe)


cdef inline int64_t found_row(const Probe* probe, const Level* level) noexcept nogil:
    check_index(probe.at - level.word, level.size)
    return probe.at - level.word if probe.at[0] == probe.word else NO_ROW
