"""Making the bytes of a block, from strings, from lists of tokens and from what a subword library returns."""

cimport cython
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_AsUTF8String
from libc.stdint cimport uint8_t
from libc.string cimport memchr, memcpy

from tallygram.text.word_table cimport LIST_LINE_BYTE, LIST_TOKEN_BYTE

import re

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(text)

cdef object split_at_special = re.compile(r"(</?s>|<unk>)").split

ctypedef struct Buffer:
    uint8_t* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef inline int append(Buffer* buffer, const char* text, Py_ssize_t length, uint8_t end) except -1:
    cdef void* grown
    if buffer.size + length >= buffer.capacity:
        buffer.capacity = 2 * (buffer.size + length) + 400
        grown = PyMem_Realloc(buffer.data, buffer.capacity)
        if grown == NULL:
            raise MemoryError
        buffer.data = <uint8_t*>grown
    memcpy(buffer.data + buffer.size, text, length)
    buffer.data[buffer.size + length] = end
    buffer.size += length + 1
    return 0


cdef inline long id_of(token):
    """-1 for anything but a whole number from 0."""
    cdef int overflow
    return PyLong_AsLongAndOverflow(token, &overflow) if type(token) is int else -1


cpdef bytes listed_lines(list lines, pieces):
    """Lists of tokens as a listed block; None if a token is neither a string nor an id that `pieces` spells.

    `pieces` is a list of strings, or else says whether an id is spelt as its number.
    """
    cdef list tokens, spellings = pieces if type(pieces) is list else []
    cdef Buffer buffer = Buffer(NULL, 0, 0)
    cdef Py_ssize_t length
    cdef const char* text
    cdef long number
    try:
        for tokens in lines:
            for token in tokens:
                number = id_of(token)
                if 0 <= number < len(spellings):
                    token = spellings[number]
                elif number >= 0 and pieces is True:
                    token = str(token)
                if not isinstance(token, str):
                    return None
                text = PyUnicode_AsUTF8AndSize(token, &length)
                append(&buffer, text, length, LIST_TOKEN_BYTE)
            buffer.size -= len(tokens) > 0
            append(&buffer, b"", 0, LIST_LINE_BYTE)
        return (<char*>buffer.data)[: buffer.size] if buffer.size else b""
    finally:
        PyMem_Free(buffer.data)


def text_lines(sentences, Py_ssize_t most_bytes):
    """Strings as lines of UTF-8, until those hold so many bytes, and their number. None at anything but a string.

    A line feed inside a string becomes a space.
    """
    cdef Buffer buffer = Buffer(NULL, 0, 0)
    cdef Py_ssize_t length, count = 0
    cdef const char* text
    cdef uint8_t* at
    try:
        for sentence in sentences:
            if not isinstance(sentence, str):
                return None
            if PyUnicode_IS_ASCII(sentence):
                text = PyUnicode_AsUTF8AndSize(sentence, &length)
            else:  # for which that call would leave a second copy in the caller's string
                encoded = PyUnicode_AsUTF8String(sentence)
                text, length = encoded, len(encoded)
            append(&buffer, text, length, c"\n")
            at, count = buffer.data + buffer.size - 1 - length, count + 1
            while True:
                at = <uint8_t*>memchr(at, c"\n", buffer.data + buffer.size - 1 - at)
                if at == NULL:
                    break
                at[0] = c" "
            if buffer.size >= most_bytes:
                break
        return (<char*>buffer.data)[: buffer.size] if count else b"", count
    except UnicodeEncodeError:
        return None
    finally:
        PyMem_Free(buffer.data)


cdef str tidied(str line):
    """With single spaces between its words and none around them. Most lines are so already."""
    cdef Py_ssize_t i, length
    cdef const uint8_t* text = <const uint8_t*>PyUnicode_AsUTF8AndSize(line, &length)
    cdef uint8_t is_doubtful = length and (text[0] == c" " or text[length - 1] == c" ")
    for i in range(length):  # all the white space beyond ASCII starts with C2, or with E1 to E3
        is_doubtful |= (text[i] < 32) | (text[i] == 0xC2) | (<uint8_t>(text[i] - 0xE1) < 3)
        is_doubtful |= (text[i] == c" ") & (text[i + 1] == c" ")
    return " ".join(line.split()) if is_doubtful else line


@cython.final
cdef class PieceLister:
    """`encode` gives the ids of one text, and `encode_all` those of many.

    Where a text has `unknown_id`, `spell_out` gives its pieces as strings, if the library can.
    """

    cdef list pieces
    cdef object encode, encode_all, spell_out
    cdef long unknown_id

    def __init__(self, list pieces, encode, encode_all, long unknown_id, spell_out):
        self.pieces, self.encode, self.encode_all = pieces, encode, encode_all
        self.unknown_id, self.spell_out = unknown_id, spell_out

    def listed(self, lines):
        """White space is tidied first, and the special words stay whole."""
        cdef list texts = [], encoded, tokens, parts
        cdef list specials = []  # for each line, the special words between its texts
        cdef Py_ssize_t at = 0
        cdef str line
        for line in lines:
            if "<" in line:
                parts = split_at_special(line)
                for part in parts[::2]:
                    texts.append(tidied(part))
                specials.append(parts[1::2])
            else:
                texts.append(tidied(line))
                specials.append(())
        encoded = self.encoded(texts)
        for i in range(len(specials)):
            tokens, at = encoded[at], at + 1
            for word in specials[i]:
                tokens.append(word)
                tokens += encoded[at]
                at += 1
            specials[i] = tokens
        return listed_lines(specials, self.pieces)

    def listed_as_they_are(self, list lines):
        """The library gets each line untouched, as it does in other programs."""
        return listed_lines(self.encoded(lines), self.pieces)

    cdef list encoded(self, list texts):
        cdef list found = [self.encode(texts[0])] if len(texts) == 1 else self.encode_all(texts)
        cdef Py_ssize_t i
        for i in range(len(found) if self.spell_out is not None else 0):
            for token in <list?>found[i]:
                if id_of(token) == self.unknown_id:
                    found[i] = self.spell_out(texts[i])
                    break
        return found
