"""Files of the right size with a stretch of zeros, as a stopped download leaves them, are refused as damaged."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg
from tallygram.io.zeroed import may_be_zeroed
from tests.helpers import SENTENCES, quietly, zipf_sentences

CORPORA = {
    "tiny": (SENTENCES, 3),
    "unigrams": (zipf_sentences(1500, words=5000), 1),
    "large": (zipf_sentences(12_000, words=3000), 4),
}
COMMANDS = {
    "plain": ["convert", "source.tally", "-o", "file"],
    "compact": ["convert", "source.tally", "--compact", "-o", "file"],
    "probing": ["build_binary", "source.tally", "file"],
    "probing -v": ["build_binary", "-v", "source.tally", "file"],
    "probing -p 3": ["build_binary", "-p", "3", "source.tally", "file"],
    "trie": ["build_binary", "trie", "source.tally", "file"],
}


def with_a_fifth_zeroed(content):
    """Make copies in which a fifth of the bytes are zero, at 41 offsets from the very start to the very end."""
    length = len(content) // 5
    for start in np.linspace(0, len(content) - length, 41).astype(int).tolist():
        yield start, content[:start] + bytes(length) + content[start + length :]


def places_where_it_opens(content, load):
    places = []
    for start, damaged in with_a_fifth_zeroed(content):
        Path("damaged").write_bytes(damaged)
        try:
            load("damaged")
        except tg.InputError:
            continue
        if damaged != content:
            places.append(start)
    return places


@pytest.mark.parametrize("corpus", CORPORA)
@pytest.mark.parametrize("kind", COMMANDS)
def test_a_model_is_refused_wherever_the_zeros_lie(cli, kind, corpus):
    quietly(tg.train, *CORPORA[corpus], output="source.tally")
    assert cli(*COMMANDS[kind]).status == 0
    assert tg.load("file").score("w1 the") < 0
    assert places_where_it_opens(Path("file").read_bytes(), tg.load) == []


def test_counts_are_refused_wherever_the_zeros_lie(folder):
    tg.count(*CORPORA["large"]).save("file")
    assert places_where_it_opens(Path("file").read_bytes(), tg.load_counts) == []


@pytest.mark.parametrize("name", ["m.tally", "m.bin"])
def test_a_compressed_copy_of_such_a_file_is_refused(folder, name):
    tg.train(*CORPORA["large"], output=name)
    at_start, *_, at_end = with_a_fifth_zeroed(Path(name).read_bytes())
    for _, damaged in (at_start, at_end):
        Path("m.gz").write_bytes(gzip.compress(damaged, 1))
        with pytest.raises(tg.InputError, match="is damaged"):
            tg.load("m.gz")


def test_a_sound_file_is_not_read_whole(folder):
    model = tg.train(*CORPORA["large"])
    for name, compact in [("m.tally", False), ("c.tally", True), ("m.bin", False)]:
        model.save(name, compact=compact)
        assert not may_be_zeroed(Path(name).read_bytes())


def test_a_sound_file_with_many_zeros_opens(cli):
    """A grammar that gives every word the probability 1, in hash tables that are nearly empty."""
    words = [f"w{number}" for number in range(100)]
    unigrams = ["-99\t<s>\t0", "-9\t<unk>\t0", "0\t</s>\t0", *(f"0\t{word}\t0" for word in words)]
    bigrams = [f"0\t{word} {word}" for word in words]
    lines = ["\\data\\", "ngram 1=103", "ngram 2=100", "\\1-grams:", *unigrams, "\\2-grams:", *bigrams, "\\end\\"]
    Path("free.arpa").write_text("\n".join(lines))
    assert cli("build_binary", "-p", 500, "free.arpa", "free.bin").status == 0
    assert may_be_zeroed(Path("free.bin").read_bytes())
    assert tg.load("free.bin").score("w1 w1 w2") == 0
