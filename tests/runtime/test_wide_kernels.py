"""The kernels that work on many bytes at once, against plain Python, at the edges of those widths."""

import random
import re

import numpy as np
import pytest

from tallygram.formats._row_printing import WordCells, print_rows
from tallygram.formats.arpa._parse import Problem, parse_rows
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sorting.sort import sort_by_word
from tallygram.smoothing._logs import fill_log10
from tallygram.smoothing.level import counts_of_counts
from tallygram.text.tokenizing._listing import listed_lines
from tallygram.text.words.vocabulary import new_table, pack, unpack
from tallygram.text.words.word_table import LIST_LINE_END, LIST_TOKEN_END, WordTable

pytestmark = pytest.mark.kernels


def test_lines_split_as_python_splits_them():
    generator = random.Random(0)
    for size in [*range(200), 255, 256, 257, 700]:
        for alphabet in (b"a ", b"aaaaaaab\x08\x0e\x1f!\xff \t\x0b\x0c\r\n", b"a" * 99 + b" "):
            data, table = bytes(generator.choices(alphabet, k=size)) + b"\n", WordTable()
            ids, lengths = table.split_lines(data)
            words = unpack(*table.columns())
            assert [words[each] for each in ids] == re.findall(rb"[^ \t\n]+", data)
            assert lengths.tolist() == [len(re.findall(rb"[^ \t]+", line)) for line in data.split(b"\n")[:-1]]
            table = new_table()
            ids = table.encode(data, False, training=True)[0]
            words = unpack(*table.columns())
            assert [words[each] for each in ids if each > 2] == data.split()


def parsed(numbers):
    lines, size = "".join(f"{number} word-of-some-length\n" for number in numbers).encode(), len(numbers)
    log_probs, log_backoffs = np.empty((2, size), np.float32)
    _, problem, *_ = parse_rows(lines, WordTable(), True, np.empty((size, 1), np.int32), log_probs, log_backoffs)
    return problem, log_probs


def test_numbers_parse_as_python_parses_them():
    generator = random.Random(0)
    numbers = [f"-{generator.uniform(0, 11):.{decimals}f}" for decimals in range(16) for _ in range(500)]
    problem, found = parsed(numbers)
    assert not problem
    assert np.array_equal(found, np.array(list(map(float, numbers)), np.float32))


@pytest.mark.parametrize("stray", "/:?@xé")
@pytest.mark.parametrize("place", [1, 3, 6, 10])
def test_a_stray_character_in_a_number_is_noticed(stray, place):
    number = "-1.23456789"
    assert parsed([number[:place] + stray + number[place + len(stray.encode()) :]])[0] == Problem.NUMBER


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.int32])
def test_items_of_any_width_sort_stably(kind):
    generator = np.random.default_rng(0)
    for width in range(36):
        words, values = generator.integers(0, 256, (300, width + 1)).astype(kind), np.arange(300)
        out = Rows(np.empty((300, width), kind), np.empty_like(values))
        sort_by_word(words[:, -1], Rows(words[:, :-1], values), out, 256)
        assert np.array_equal(out.values, np.argsort(words[:, -1], kind="stable"))
        assert np.array_equal(out.words, words[out.values, :-1])


def test_our_logarithms_are_numpys():
    generator = np.random.default_rng(0)
    values = np.concatenate(
        [10 ** generator.uniform(-320, 308, 9999), 1 - 10 ** generator.uniform(-16, 0, 9999), [0, 1, 0.5, np.inf]]
    )
    found = np.empty(len(values), np.float32)
    fill_log10(values, found)
    with np.errstate(divide="ignore"):
        expected = np.log10(values).astype(np.float32)
    assert np.allclose(found, expected, rtol=1.2e-7, atol=0)
    assert np.mean(found == expected) > 0.999


@pytest.mark.parametrize("size", [0, 1, 62, 63, 64, 126, 5000])
@pytest.mark.parametrize("share", [0.05, 0.5, 1])
def test_counts_of_counts_are_numpys(size, share):
    counts = np.random.default_rng(0).geometric(share, size) - (share < 1)
    for column in (counts, counts.astype(np.int32), counts << 33):
        assert np.array_equal(counts_of_counts(column), np.bincount(np.minimum(column, 9), minlength=10))


def test_printed_numbers_read_back_exactly():
    generator = np.random.default_rng(0)
    values = -(10 ** generator.uniform(-11.9, 1.99, 50_000)).astype(np.float32)
    values[:12] = [-1, -0.1, -0.001, -1.5, -1.25, -1.125, -9.9999999, -10, -0.99999994, 0, -0.01, -0.099999994]
    words, spellings = np.zeros((1, len(values)), np.int32), WordCells(*pack([b"a"]))
    printed, _ = print_rows(words, spellings, 0, 99 * len(values), log_probs=values, log_backoffs=-values)
    lines = printed.tobytes().decode()
    assert np.array_equal(
        np.array(lines.replace("a", "").split(), np.float32), np.column_stack([values, -values]).ravel()
    )
    assert lines.startswith("-1\ta\t1\n-0.1\ta\t0.1\n-0.001\ta\t0.001\n-1.5\ta\t1.5\n-1.25\ta\t1.25\n-1.125\t")


@pytest.mark.parametrize("most_bytes", [1, 300, 10**6])
def test_words_of_any_length_are_printed_whole(most_bytes):
    spelt = [bytes([97 + length % 26]) * length for length in [*range(1, 35), 254, 255, 256, 5000]]
    words = np.random.default_rng(0).integers(0, len(spelt), (3, 500)).astype(np.int32)
    spellings, counts, row, printed = WordCells(*pack(spelt)), np.arange(500), 0, b""
    while row < 500:
        lines, row = print_rows(words, spellings, row, most_bytes, counts=counts)
        printed += lines.tobytes()
    assert printed.splitlines() == [b"%b\t%d" % (b" ".join(spelt[i] for i in ids), n) for n, ids in enumerate(words.T)]


def test_listed_tokens_of_any_length_stay_whole():
    tokens = [letters[:length] for letters in ("abcdefghijklmnopqrst", "aébcdefghijklmnopqrs") for length in range(21)]
    assert listed_lines([tokens, tokens[::-1]], None) == b"".join(
        LIST_TOKEN_END.join(map(str.encode, line)) + LIST_LINE_END for line in (tokens, tokens[::-1])
    )
