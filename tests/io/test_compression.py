"""An input is read whole or is an error, and a compressed output can be checked."""

import bz2
import gzip
import io
import lzma
import os
import random
import struct
import sys
import tracemalloc
from itertools import accumulate
from pathlib import Path
from unittest import mock

import pytest

import tallygram as tg
from tallygram.io import files, opening
from tallygram.io.output import open_output
from tests.helpers import zipf_sentences
from tests.systems import not_on_windows

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def zstd_frame(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: True})


def pzstd_frames(data):
    """A skippable frame gives the size of the next."""
    frame = zstd_frame(data)
    return struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame


COMPRESS = {
    "gz": lambda data: gzip.compress(data, mtime=0),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstd_frame,
    "parallel.zst": pzstd_frames,
}
PARTS = ["\n".join([*zipf_sentences(150, seed=seed), ""]).encode() for seed in range(3)]
TEXT = b"".join(PARTS)
each_format = pytest.mark.parametrize("suffix", COMPRESS)


def read(data, name="input"):
    with mock.patch.object(opening, "open_raw", return_value=io.BytesIO(data)), opening.open_input(name) as opened:
        return opened.stream.read()


def is_whole_or_refused(data, name="input"):
    try:
        return read(data, name) == TEXT
    except tg.InputError:
        return True


def streams_and_starts(suffix):
    streams = list(map(COMPRESS[suffix], PARTS))
    return b"".join(streams), [0, *accumulate(map(len, streams[:-1]))]


@each_format
def test_every_stream_is_read_and_empty_ones_too(suffix):
    assert read(b"".join(map(COMPRESS[suffix], [b"", PARTS[0], b"", *PARTS[1:], b""]))) == TEXT


@pytest.mark.parametrize("padding", [4, 200_000])
def test_xz_streams_may_be_padded(padding):
    assert read(b"".join(lzma.compress(part) + bytes(padding) for part in PARTS)) == TEXT


@each_format
def test_a_bad_byte_never_changes_the_text(suffix):
    generator, (data, starts) = random.Random(0), streams_and_starts(suffix)
    anywhere = [(generator.randrange(len(data)), generator.randrange(256)) for _ in range(100)]
    in_headers = [
        (start + offset, value) for start in starts for offset in range(20) for value in (0, generator.randrange(256))
    ]
    for place, value in anywhere + in_headers:
        assert is_whole_or_refused(data[:place] + bytes([value]) + data[place + 1 :]), (place, value)


@each_format
def test_a_cut_inside_a_stream_is_an_error(suffix):
    generator, (data, starts) = random.Random(0), streams_and_starts(suffix)
    near_ends = [start + offset for start in [*starts, len(data)] for offset in range(-20, 20)]
    # What is left after a cut between two streams, or between two frames, is a valid file.
    valid = {*starts[1:], *(start + 12 for start in starts if suffix == "parallel.zst")}
    for size in {*generator.sample(range(len(data)), 100), *near_ends}.intersection(range(len(data))) - valid:
        with pytest.raises(tg.InputError, match="damaged or cut short"):
            read(data[:size], f"input.{suffix}")


@each_format
def test_text_after_the_last_stream_is_an_error(suffix):
    with pytest.raises(tg.InputError, match="damaged"):
        read(COMPRESS[suffix](TEXT) + b"appended by mistake\n")


@pytest.mark.parametrize(
    "text",
    [
        b"BZh",
        b"BZh is a word\n",
        b"BZh91AY&SY starts a bzip2 file\n",
        b"P*M caf\xe9 noir\n",
        "请（a".encode("utf-16-le"),
    ],
)
def test_text_that_starts_like_a_compressed_file_is_text(text):
    assert read(text) == text


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_flipped_bit_in_our_own_output_is_noticed(tmp_path, suffix):
    with open_output(tmp_path / f"out.{suffix}") as out:
        out.write(TEXT)
    generator, data = random.Random(0), (tmp_path / f"out.{suffix}").read_bytes()
    assert read(data) == TEXT
    for _ in range(100):
        damaged = bytearray(data)
        damaged[generator.randrange(len(data))] ^= 1 << generator.randrange(8)
        assert is_whole_or_refused(damaged)


def test_the_xz_compressor_fits_a_small_budget(tmp_path):
    tracemalloc.start()  # lzma allocates through Python
    try:
        with open_output(tmp_path / "out.xz") as out:
            out.write(TEXT)
        assert 1e6 < tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def overwrite_start(path):
    with open(path, "r+b") as file:
        file.write(b"x")


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 100), overwrite_start])
@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 0)])
def test_a_file_that_changes_while_it_is_read_is_an_error(folder, monkeypatch, change, compress):
    Path("big.txt").write_bytes(compress(TEXT * 40))
    os.utime("big.txt", (0, 0))
    line_blocks = opening.line_blocks
    monkeypatch.setattr(opening, "line_blocks", lambda *given, **more: change("big.txt") or line_blocks(*given, **more))
    with pytest.raises(tg.InputError, match=r"big\.txt changed while it was being read"):
        tg.count("big.txt")


@not_on_windows("way to rename over an open file")
def test_a_file_that_is_renamed_over_is_still_read_whole(folder):
    before = Path("corpus.txt").read_bytes()
    with files.open_raw("corpus.txt") as raw:
        os.replace("model.tally", "corpus.txt")
        assert raw.read() == before


def test_a_closed_standard_input_is_an_error(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(tg.InputError, match="cannot read standard input: it is closed"):
        tg.count("-")
