# What reading and writing ARPA's numbers share.

cdef enum:
    ZERO_LOG = -99  # how ARPA writes a probability of 0

cdef extern from *:
    """
    static const double tg_powers_of_ten[23] = {
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22
    };
    """
    const double powers_of_ten "tg_powers_of_ten"[23]  # all that a double holds exactly
