"""Parting the tokens of UTF-8 text for the `words` and `chars` tokenisers."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

import numpy as np

cdef enum:
    LONG_TEXT = 4096  # bytes; for a shorter one, letting go of the GIL costs more than it gains


cpdef enum Role:
    UNSEEN = 0
    LINE_END
    SPACE
    LETTER
    DIGIT
    MARK  # belongs to the character before it
    SINGLE  # a token by itself
    APOSTROPHE  # joins letters
    POINT  # joins digits
    SPECIAL  # <s>, </s> or <unk>

cdef enum:  # a bit for each role
    WORD_ROLES = 1 << LETTER | 1 << DIGIT
    SIMPLE_ROLES = WORD_ROLES | 1 << LINE_END | 1 << SPACE | 1 << SINGLE  # which do not depend on their neighbours

ctypedef struct Character:
    int size
    int role


@cython.final
cdef class Segmenter:
    """Asks `role_of(character)` once for each character that it meets."""

    cdef uint8_t[::1] roles
    cdef object role_of

    def __init__(self, role_of):
        self.roles = np.zeros(0x110000, np.uint8)
        self.role_of = role_of

    cdef int learn(self, uint32_t code) except -1 with gil:
        self.roles[code] = self.role_of(chr(code))
        return 0

    cdef inline int read(self, const uint8_t* at, const uint8_t* end, Character* character) except -1 nogil:
        cdef uint32_t code = at[0]
        cdef int i, size = 1
        if code == c"<":
            if end - at >= 3 and memcmp(at, b"<s>", 3) == 0:
                size = 3
            elif end - at >= 4 and memcmp(at, b"</s>", 4) == 0:
                size = 4
            elif end - at >= 5 and memcmp(at, b"<unk>", 5) == 0:
                size = 5
            if size > 1:
                character.size, character.role = size, SPECIAL
                return 0
        elif code >= 0x80:
            size = 2 + (code >= 0xE0) + (code >= 0xF0)
            code &= 0x7F >> size
            for i in range(1, size):
                code = code << 6 | at[i] & 0x3F
        if self.roles[code] == UNSEEN:
            self.learn(code)
        character.size, character.role = size, self.roles[code]
        return 0

    def words(self, str text):
        cdef Py_ssize_t length
        cdef const uint8_t* at = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &length)
        cdef const uint8_t* end = at + length
        cdef bytes spaced = PyBytes_FromStringAndSize(NULL, 2 * length + 1)
        cdef uint8_t* out = spaced
        if length < LONG_TEXT:
            return spaced[: self.write_words(at, end, out)]
        with nogil:
            length = self.write_words(at, end, out)
        return spaced[:length]

    cdef Py_ssize_t write_words(self, const uint8_t* at, const uint8_t* end, uint8_t* out) except -1 nogil:
        cdef Py_ssize_t size = 0
        cdef Character this, following
        cdef int before = SPACE, role
        cdef bint joins
        cdef const uint8_t* roles = &self.roles[0]
        while at < end:
            role = roles[at[0]]
            if (at[0] < 0x80) & (at[0] != c"<") & (SIMPLE_ROLES >> role):  # most text, for which nothing branches
                out[size] = c" "
                size += not in_one_word(before, role)
                out[size], before = at[0], role
                size, at = size + (role != SPACE), at + 1
                continue
            self.read(at, end, &this)
            role = this.role
            if role == APOSTROPHE or role == POINT:
                following.role = SPACE
                if at + this.size < end:
                    self.read(at + this.size, end, &following)
                if role == APOSTROPHE and before in (LETTER, DIGIT) and following.role == LETTER:
                    role = LETTER
                elif role == POINT and before == DIGIT and following.role == DIGIT:
                    role = DIGIT
            if role == MARK:
                joins = before != SPECIAL
            else:
                joins = in_one_word(before, role)
                before = role
            out[size] = c" "
            size += not joins
            size += (append(out, size, at, this.size) - size) * (role != SPACE)
            at += this.size
        return size

    def chars(self, str text, bytes space_token):
        """A run of white space between two characters of a line becomes one `space_token`."""
        cdef Py_ssize_t length
        cdef const uint8_t* at = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &length)
        cdef const uint8_t* end = at + length
        cdef bytes space = space_token + b" "
        cdef const uint8_t* space_start = space
        cdef int space_size = len(space)
        cdef bytes spaced = PyBytes_FromStringAndSize(NULL, max(2, space_size) * length + 1)
        cdef uint8_t* out = spaced
        cdef Py_ssize_t size = 0
        cdef Character this
        cdef bint started = False, space_due = False, is_marker
        with nogil:
            while at < end:
                self.read(at, end, &this)
                is_marker = this.role == SPECIAL and at[1] != c"u"
                if this.role == SPACE:
                    space_due = started
                elif this.role == LINE_END:
                    size = append(out, size, at, 1)
                    started = space_due = False
                else:
                    if not is_marker:
                        if space_due:
                            size = append(out, size, space_start, space_size)
                        started, space_due = True, False
                    size = append(out, size, at, this.size)
                    out[size] = c" "
                    size += 1
                at += this.size
        return spaced[:size]


cdef inline Py_ssize_t append(uint8_t* out, Py_ssize_t size, const uint8_t* source, int count) noexcept nogil:
    if count == 1:
        out[size] = source[0]
    else:
        memcpy(&out[size], source, count)
    return size + count


cdef inline bint in_one_word(int before, int role) noexcept nogil:
    return WORD_ROLES >> before & WORD_ROLES >> role & 1
