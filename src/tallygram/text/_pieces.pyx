"""Passing lines through a subword library, with no Python code for each line or piece."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t

from tallygram.text.buffer cimport Buffer, bytes_of, room_for

import re
from functools import partial

import numpy as np

from tallygram.text._listing import PieceSpellings, listed_lines

cdef object split_at_special = re.compile(r"(</?s>|<unk>)").split

cdef enum:
    # The library's lists for so few lines stay in the processor's cache, and are gone before the collector runs.
    LINES_AT_ONCE = 640


cdef bint is_tidy(str line) except -1:
    """Whether it surely has single spaces between its words, none around them, and no special word."""
    cdef Py_ssize_t i, length
    cdef const uint8_t* text = <const uint8_t*>PyUnicode_AsUTF8AndSize(line, &length)
    cdef uint8_t is_doubtful = length and (text[0] == c" " or text[length - 1] == c" ")
    for i in range(length):  # all the white space beyond ASCII starts with C2, or with E1 to E3
        is_doubtful |= (text[i] < 32) | (text[i] == 0xC2) | (<uint8_t>(text[i] - 0xE1) < 3)
        is_doubtful |= (text[i] == c" ") & (text[i + 1] == c" ")
        is_doubtful |= ((text[i] == c"s") | (text[i] == c"k")) & (text[i + 1] == c">")
    return not is_doubtful


@cython.final
cdef class PieceEncoder:
    """`encode` gives the ids of one text, and `encode_all` those of many.

    Where a text has `unknown_id`, `spell_out` gives its pieces as strings, if the library can.

    White space is tidied first, and the special words stay whole. With `as_they_are`, the library gets each line
    untouched instead, as it does in other programs.
    """

    cdef readonly object spellings
    cdef object encode, encode_all, spell_out
    cdef long unknown_id

    def __init__(self, list pieces, encode, encode_all, long unknown_id, spell_out):
        self.spellings, self.encode, self.encode_all = PieceSpellings(pieces), encode, encode_all
        self.unknown_id, self.spell_out = unknown_id, spell_out

    def listed(self, list lines):
        """Their pieces, as a listed block."""
        if len(lines) <= LINES_AT_ONCE:
            return listed_lines(self.token_lists(lines), self.spellings)
        parts = range(0, len(lines), LINES_AT_ONCE)
        return b"".join([self.listed(lines[first : first + LINES_AT_ONCE]) for first in parts])

    def numbered(self, list lines, bint as_they_are=False):
        """Their token ids, end to end; how many each line has; a bound on them; and a function that spells some.

        A token that is no piece, such as a special word, gets an id after those of the pieces.
        """
        cdef Buffer ids = Buffer(NULL, 0, 0)
        cdef int64_t[::1] lengths = np.empty(len(lines), np.int64)
        cdef Py_ssize_t line = 0, pieces = self.spellings.size
        cdef dict others = {}
        cdef list tokens
        cdef int32_t* out
        try:
            while line < len(lines):
                part = lines[line : line + LINES_AT_ONCE]
                for tokens in self.encoded(part) if as_they_are else self.token_lists(part):
                    out = <int32_t*>room_for(&ids, len(tokens) * sizeof(int32_t))
                    for token in tokens:
                        out[0] = token if type(token) is int else others.setdefault(token, pieces + len(others))
                        out += 1
                    ids.size += len(tokens) * sizeof(int32_t)
                    lengths[line] = len(tokens)
                    line += 1
            spell = partial(self.spellings.packed, list(others))
            return np.frombuffer(bytes_of(&ids), np.int32), np.asarray(lengths), pieces + len(others), spell
        finally:
            PyMem_Free(ids.data)

    cdef list token_lists(self, list lines):
        """For each line, its pieces' ids, with strings for the tokens that have none."""
        cdef list texts = [], encoded, tokens, parts
        cdef list specials = []  # for each line, the special words between its texts
        cdef Py_ssize_t i, at = 0
        for line in lines:
            if is_tidy(line):
                texts.append(line)
                specials.append(())
            else:
                parts = split_at_special(line) if "<" in <str>line else [line]
                for part in parts[::2]:
                    texts.append(" ".join(part.split()))
                specials.append(parts[1::2])
        encoded = self.encoded(texts)
        if len(encoded) == len(lines):
            return encoded
        for i in range(len(specials)):
            tokens, at = encoded[at], at + 1
            for word in specials[i]:
                tokens.append(word)
                tokens += encoded[at]
                at += 1
            specials[i] = tokens
        return specials

    cdef list encoded(self, list texts):
        cdef list found = [self.encode(texts[0])] if len(texts) == 1 else self.encode_all(texts)
        cdef Py_ssize_t i
        for i in range(len(found) if self.spell_out is not None else 0):
            for token in <list?>found[i]:
                if <long>token == self.unknown_id:
                    found[i] = self.with_unknown_text(found[i], texts[i])
                    break
        return found

    cdef list with_unknown_text(self, list ids, text):
        spelt = zip(ids, self.spell_out(text), strict=True)
        return [piece if <long>number == self.unknown_id else number for number, piece in spelt if piece]
