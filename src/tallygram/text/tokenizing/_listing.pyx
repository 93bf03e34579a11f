"""Between the bytes of a block and Python's strings or lists of tokens."""

cimport cython
from cpython.unicode cimport (
    PyUnicode_AsUTF8AndSize, PyUnicode_AsUTF8String, PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH
)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memchr, memcpy

from tallygram.runtime.buffer cimport Buffer, append, bytes_of, room_for
from tallygram.text.words.word_table cimport LIST_LINE_BYTE, LIST_TOKEN_BYTE

import numpy as np

from tallygram.io.decoding import with_line_feeds
from tallygram.text.words.vocabulary import pack

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(text)
    bint PyUnicode_IS_COMPACT_ASCII(text)

cdef enum:
    SHORT_PIECE = 16  # bytes; a copy of a fixed size needs no call, and no branch on the length


@cython.final
cdef class PieceSpellings:
    """The UTF-8 of each token id of a subword tokeniser."""

    cdef const uint8_t[::1] text
    cdef const int64_t[::1] offsets
    cdef readonly Py_ssize_t size

    def __init__(self, pieces):
        self.text, self.offsets = pack([*map(str.encode, pieces), bytes(SHORT_PIECE)])
        self.size = len(pieces)

    cdef inline int append_to(self, Buffer* buffer, Py_ssize_t piece) except -1:
        cdef const char* text = <const char*>&self.text[self.offsets[piece]]
        cdef Py_ssize_t length = self.offsets[piece + 1] - self.offsets[piece]
        if length > SHORT_PIECE:
            return append(buffer, text, length, LIST_TOKEN_BYTE)
        cdef uint8_t* out = room_for(buffer, SHORT_PIECE + 1)
        memcpy(out, text, SHORT_PIECE)
        out[length] = LIST_TOKEN_BYTE
        buffer.size += length + 1
        return 0

    def packed(self, list others, const int32_t[::1] ids):
        """These ids as packed words. The ids after the last piece's stand for the `others`."""
        cdef Buffer buffer = Buffer(NULL, 0, 0)
        cdef int64_t[::1] offsets = np.zeros(ids.shape[0] + 1, np.int64)
        cdef Py_ssize_t i
        try:
            for i in range(ids.shape[0]):
                append_token(&buffer, ids[i] if ids[i] < self.size else others[ids[i] - self.size], self, False)
                offsets[i + 1] = buffer.size = buffer.size - 1
            return np.frombuffer(bytes_of(&buffer), np.uint8), np.asarray(offsets)
        finally:
            free(buffer.data)


cdef inline int append_short(Buffer* buffer, const char* text, Py_ssize_t length) except -1:
    """Copy a string's first and last eight bytes. If it has fewer, its header is read with them, and shifted out."""
    cdef uint8_t* out = room_for(buffer, SHORT_PIECE + 1)
    cdef Py_ssize_t part = min(length, 8)
    cdef uint64_t first, last
    memcpy(&first, text + part - 8, 8)
    memcpy(&last, text + length - 8, 8)
    first, last = first >> 64 - 8 * part, last >> 64 - 8 * part
    memcpy(out, &first, 8)
    memcpy(out + length - part, &last, 8)
    out[length] = LIST_TOKEN_BYTE
    buffer.size += length + 1
    return 0


cdef inline bint append_token(Buffer* buffer, token, PieceSpellings pieces, bint spells_numbers) except -1:
    """Returns whether it is a token."""
    cdef Py_ssize_t length
    cdef const char* text
    if type(token) is int:
        if pieces is not None and 0 <= <Py_ssize_t>token < pieces.size:
            return pieces.append_to(buffer, token) == 0
        if pieces is None and spells_numbers and token >= 0:
            token = str(token)
    if not isinstance(token, str):
        return False
    if PyUnicode_IS_COMPACT_ASCII(token) and 0 < PyUnicode_GET_LENGTH(token) <= SHORT_PIECE:
        return append_short(buffer, <const char*>PyUnicode_DATA(token), PyUnicode_GET_LENGTH(token)) == 0
    text = PyUnicode_AsUTF8AndSize(token, &length)
    return append(buffer, text, length, LIST_TOKEN_BYTE) == 0


def listed_lines(list lines, PieceSpellings pieces, bint spells_numbers=False):
    """Lists of tokens as a listed block; None if a token is neither a string nor an id that can be spelt.

    An id is spelt by `pieces` or, if that is None and `spells_numbers` is true, as its number.
    """
    cdef Buffer buffer = Buffer(NULL, 0, 0)
    cdef list tokens
    try:
        for tokens in lines:
            for token in tokens:
                if not append_token(&buffer, token, pieces, spells_numbers):
                    return None
            buffer.size -= len(tokens) > 0
            append(&buffer, b"", 0, LIST_LINE_BYTE)
        return bytes_of(&buffer)
    except OverflowError:
        return None
    finally:
        free(buffer.data)


cdef Py_ssize_t append_line(Buffer* buffer, line) except -1:
    """Returns its length in bytes. Encoding each line by itself is quick, as one wide character slows only its own."""
    cdef Py_ssize_t length
    cdef const char* text
    if isinstance(line, str) and PyUnicode_IS_ASCII(line):
        text = PyUnicode_AsUTF8AndSize(line, &length)
    else:  # for which that call would leave a second copy in the caller's string
        encoded = PyUnicode_AsUTF8String(line)
        text, length = encoded, len(encoded)
    append(buffer, text, length, c"\n")
    return length


def text_lines(sentences, Py_ssize_t most_bytes):
    """Strings as lines of UTF-8, until those hold so many bytes, and their number. None at anything but a string.

    A line feed inside a string becomes a space.
    """
    cdef Buffer buffer = Buffer(NULL, 0, 0)
    cdef Py_ssize_t length, count = 0
    cdef uint8_t* at
    try:
        for sentence in sentences:
            if not isinstance(sentence, str):
                return None
            length, count = append_line(&buffer, sentence), count + 1
            at = buffer.data + buffer.size - 1 - length
            while True:
                at = <uint8_t*>memchr(at, c"\n", buffer.data + buffer.size - 1 - at)
                if at == NULL:
                    break
                at[0] = c" "
            if buffer.size >= most_bytes:
                break
        return bytes_of(&buffer), count
    except UnicodeEncodeError:
        return None
    finally:
        free(buffer.data)


def lines_of(bytes block):
    """As `block.decode().split("\\n")[:-1]`, but one wide character does not widen all the text meanwhile."""
    cdef const char* at = block
    cdef const char* limit = at + len(block)
    cdef const char* end = <const char*>memchr(at, c"\n", limit - at)
    cdef list lines = []
    while end:
        lines.append(PyUnicode_DecodeUTF8(at, end - at, NULL))
        at = end + 1
        end = <const char*>memchr(at, c"\n", limit - at)
    return lines


def document_lines(documents):
    """Strings as lines of UTF-8, and the first line of each. CR LF and CR end a line too, as they do in a file."""
    cdef Buffer buffer = Buffer(NULL, 0, 0)
    cdef int64_t[::1] starts = np.empty(len(documents), np.int64)
    cdef Py_ssize_t i, at, first, lines = 0
    cdef int64_t ends
    try:
        for i, document in enumerate(documents):
            first, starts[i], ends = buffer.size, lines, 0
            append_line(&buffer, document)
            if memchr(buffer.data + first, c"\r", buffer.size - first):
                buffer.size = first
                append_line(&buffer, with_line_feeds(document))
            for at in range(first, buffer.size):
                ends += buffer.data[at] == c"\n"
            lines += ends
        return bytes_of(&buffer), np.asarray(starts)
    finally:
        free(buffer.data)
