"""The loops that visit each of a user's candidates. In Python they would take a third as long as the search itself."""

from collections.abc import Iterable, Mapping

from tallygram.runtime.errors import UsageError


def flatten_places(list places, name_of):
    """Return the candidates of all the places end to end, their scores, and the index at which each place stops.

    The list of scores ends with the last place that has any. `name_of` turns a place's index into a name for messages.
    """
    cdef list texts = [], scores = [], stops = []
    cdef Py_ssize_t index, start
    for index, place in enumerate(places):
        start = len(texts)
        if isinstance(place, str):
            texts.append(place)
        elif isinstance(place, list):
            texts.extend(place)
        elif isinstance(place, dict) or isinstance(place, Mapping):
            while len(scores) < start:
                scores.append(0.0)
            for text, score in place.items():
                texts.append(text)
                scores.append(score)
        elif isinstance(place, Iterable) and not isinstance(place, bytes):
            texts.extend(place)
        else:
            raise UsageError(
                f"{name_of(index)} must be a word, a list of words or a mapping from words to scores, "
                f"not {repr(place)[:60]}"
            )
        if len(texts) == start:
            raise UsageError(f'{name_of(index)} has no candidates; for a place with no words, give ""')
        stops.append(len(texts))
    return texts, scores, stops


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)


def are_valid_texts(list texts):
    """Say whether every item is a string that UTF-8 can encode."""
    try:
        for text in texts:
            if not isinstance(text, str):
                return False
            if not PyUnicode_IS_ASCII(text):
                text.encode()
    except UnicodeEncodeError:
        return False
    return True


def copy_scores(list scores, double[::1] out, double limit):
    """Copy the scores to the start of `out`, and say whether all are numbers below `limit`. A bool is not a number."""
    cdef Py_ssize_t index
    if len(scores) > out.shape[0]:
        raise ValueError("the scores do not fit the array")
    try:
        for index, score in enumerate(scores):
            out[index] = score
            if score is True or score is False or not out[index] < limit:
                return False
    except (TypeError, OverflowError):
        return False
    return True
