# Numbers that kernels and Python code share. Python imports them from trie.py.

cdef enum:
    MAX_ORDER = 63
    LOG_ZERO = -99  # The log10 probability that ARPA files, and so KenLM's, write for a probability of 0.
