"""Passing lines through a subword library, with no Python code for each line or piece."""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free

from tallygram.runtime.buffer cimport Buffer, bytes_of, room_for

from functools import partial

import numpy as np

from tallygram.text.tokenizing._listing import PieceSpellings, listed_lines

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


class NumberedPieces:
    """The token ids of some lines, end to end, and how many each line has.

    A token that is no piece, such as a special word, is one of the `others`, whose ids follow those of the pieces.
    """

    def __init__(self, ids, lengths, spellings, others):
        self.ids, self.lengths, self.spellings, self.others = ids, lengths, spellings, others

    def word_ids(self, table, **framing):
        """As `WordTable.encode`. Each distinct piece is spelt and looked up only once."""
        known = np.zeros(self.spellings.size + len(self.others), np.int32)
        return table.encode_ids(self.ids, self.lengths, known, partial(self.spellings.packed, self.others), **framing)


@cython.final
cdef class PieceEncoder:
    """`encode` gives the ids of one text, and `encode_all` those of many.

    Where a text has `unknown_id`, `spell_unknown(text, how often)` gives the text of each, if the library can.

    White space is tidied first. The words that the pattern `special_words` captures stay whole.
    """

    cdef readonly object pieces, spellings
    cdef object encode, encode_all, spell_unknown, split_at_special
    cdef long unknown_id

    def __init__(self, list pieces, encode, encode_all, long unknown_id, spell_unknown, special_words):
        self.split_at_special = special_words.split
        self.spellings, self.encode, self.encode_all = PieceSpellings(pieces), encode, encode_all
        self.pieces, self.unknown_id, self.spell_unknown = pieces, unknown_id, spell_unknown

    def listed(self, list lines):
        """Their pieces, as a listed block."""
        if len(lines) <= LINES_AT_ONCE:
            return listed_lines(self.token_lists(lines), self.spellings)
        parts = range(0, len(lines), LINES_AT_ONCE)
        return b"".join([self.listed(lines[first : first + LINES_AT_ONCE]) for first in parts])

    def numbered(self, list lines):
        cdef Buffer ids = Buffer(NULL, 0, 0)
        cdef int64_t[::1] lengths = np.empty(len(lines), np.int64)
        cdef Py_ssize_t line = 0, pieces = self.spellings.size
        cdef dict others = {}
        cdef list tokens
        cdef int32_t* out
        try:
            while line < len(lines):
                for tokens in self.token_lists(lines[line : line + LINES_AT_ONCE]):
                    out = <int32_t*>room_for(&ids, len(tokens) * sizeof(int32_t))
                    for token in tokens:
                        out[0] = token if type(token) is int else others.setdefault(token, pieces + len(others))
                        out += 1
                    ids.size += len(tokens) * sizeof(int32_t)
                    lengths[line] = len(tokens)
                    line += 1
            numbers = np.frombuffer(bytes_of(&ids), np.int32)
            return NumberedPieces(numbers, np.asarray(lengths), self.spellings, list(others))
        finally:
            free(ids.data)

    def numbered_as_they_are(self, list documents):
        """As `numbered`, but SentencePiece gets each untouched, as in other programs.

        It is asked for arrays, which are quicker than lists for a whole document, though slower for a line.
        """
        cdef list arrays = self.encode_all(documents, out_type="numpy")
        ids, lengths = np.concatenate(arrays), np.array(list(map(len, arrays)), np.int64)
        unknown = np.flatnonzero(ids == self.unknown_id)
        places, counts = np.unique(np.cumsum(lengths).searchsorted(unknown, "right"), return_counts=True)
        others = [text for at, count in zip(places, counts) for text in self.spell_unknown(documents[at], count)]
        ids[unknown] = self.spellings.size + np.arange(len(others))
        return NumberedPieces(ids, lengths, self.spellings, others)

    cpdef list token_lists(self, list lines):
        """For each line, its pieces' ids, with strings for the tokens that have none."""
        cdef list texts = [], encoded, tokens, parts
        cdef list specials = []  # for each line, the special words between its texts
        cdef Py_ssize_t i, at = 0
        for line in lines:
            if is_tidy(line):
                texts.append(line)
                specials.append(())
            else:
                parts = self.split_at_special(line) if "<" in <str>line else [line]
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
        for i in range(len(found) if self.spell_unknown is not None else 0):
            for token in <list?>found[i]:
                if <long>token == self.unknown_id:
                    found[i] = self.with_unknown_text(found[i], texts[i])
                    break
        return found

    cdef list with_unknown_text(self, list ids, text):
        texts = iter(self.spell_unknown(text, ids.count(self.unknown_id)))
        return [next(texts) if <long>number == self.unknown_id else number for number in ids]
