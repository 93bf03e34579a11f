"""Randomly changed and deliberately damaged files either open or raise one of our own errors."""

import random
import struct
import zlib
from pathlib import Path

import pytest

import tallygram as tg
from tallygram.formats.native.own_files import RECORD_TYPES
from tallygram.io.array_file import ArrayFile
from tests import fuzz
from tests.helpers import loaded, quietly, saved

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="module")
def seeds():
    return fuzz.seeds()


def test_changed_files_open_or_give_our_error(seeds, tmp_path):
    generator = random.Random(0)
    assert {fuzz.use(fuzz.changed(seed, generator), tmp_path) for seed in seeds * 30} == {True, False}


@pytest.mark.parametrize("value", [2**31, {}, [[]]])
def test_a_flag_in_the_header_is_only_a_flag(seeds, value):
    model = loaded(fuzz.with_header(seeds[0], lambda header: header["tokenizer"].update(lowercase=value)))
    assert model.tokenizer.lowercase is bool(value)


@pytest.mark.parametrize("change", [{"name": 7}, {"crc32": []}])
def test_a_column_s_name_is_text_and_its_checksum_a_number(seeds, change):
    with pytest.raises(tg.InputError, match="damaged"):
        loaded(fuzz.with_header(seeds[0], lambda header: header["columns"][3].update(change)))


def test_a_damaged_probability_too_large_for_a_float_is_simply_drawn(seeds):
    stored = struct.pack("<f", loaded(seeds[0]).score("w0", eos=False))
    assert loaded(seeds[0].replace(stored, struct.pack("<f", 1e30))).generate(seed=0, max_tokens=1) == "w0"


@pytest.mark.parametrize(("make", "load"), [(tg.count, tg.load_counts), (tg.train, tg.load)])
def test_words_out_of_order_are_damage_even_with_right_checksums(folder, make, load):
    data = saved(quietly(make, ["apple mango zebra"], 2)).replace(b"mango", b"aango")
    arrays = ArrayFile.parse(data, "", RECORD_TYPES).arrays

    def mend_checksums(header):
        for column in header["columns"]:
            column["crc32"] = zlib.crc32(arrays[column["name"]].tobytes())

    Path("changed").write_bytes(fuzz.with_header(data, mend_checksums))
    with pytest.raises(tg.InputError, match="its words are out of order"):
        load("changed")
