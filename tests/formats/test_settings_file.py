"""The settings file keeps the settings that ARPA and count text cannot hold, and applies only to its own content."""

import gzip
import os
from pathlib import Path

import pytest

import tallygram as tg
import tallygram.kenlm
from tests.helpers import SENTENCES, messages, quietly
from tests.systems import symlink

QUERIES = ["The Cat sat.", "the zebra UNK sat", "qzx"]
OPTIONS = [{"tokenize": "chars"}, {"lowercase": True}, {"unk": "UNK", "min_count": 2}, {"max_vocab": 6}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("name", ["m.arpa", "m.arpa.zst"])
def test_a_model_scores_the_same_after_a_round_trip(folder, options, name):
    model = quietly(tg.train, SENTENCES, 3, output=name, **options)
    assert tg.load(name).score_batch(QUERIES).tolist() == model.score_batch(QUERIES).tolist()
    tg.load(name).save("again.arpa")
    assert tg.load("again.arpa").score_batch(QUERIES).tolist() == model.score_batch(QUERIES).tolist()


@pytest.mark.parametrize("options", [*OPTIONS, {"closed_vocab": True}], ids=str)
def test_counts_give_the_same_model_after_a_round_trip(folder, options):
    Path("all").mkdir()
    tg.count(SENTENCES, 3, **options).save("all/c.txt")
    expected = quietly(tg.train, SENTENCES, 3, **options).score_batch(QUERIES).tolist()
    assert quietly(tg.estimate, tg.load_counts("all")).score_batch(QUERIES).tolist() == expected


@pytest.fixture
def lower(folder):
    return quietly(tg.train, SENTENCES, 2, lowercase=True, output="m.arpa")


def test_the_settings_follow_the_text_through_compression_line_ends_and_links(lower):
    symlink("m.arpa", "latest")
    assert tg.load("latest").tokenizer.lowercase
    Path("m.arpa.gz").write_bytes(gzip.compress(Path("m.arpa").read_bytes().replace(b"\n", b"\r\n")))
    assert tg.load("m.arpa.gz").tokenizer.lowercase


def test_the_settings_never_apply_to_other_text(lower, model):
    model.save("plain.arpa")
    model.save("m.arpa.gz")
    assert tg.load("m.arpa.gz").tokenizer is None
    os.replace("plain.arpa", "m.arpa")
    with pytest.warns(tg.TallygramWarning, match="m.arpa has changed since m.arpa.tallygram.json"):
        assert tg.load("m.arpa").tokenizer is None
    model.save("m.arpa")
    assert not Path("m.arpa.tallygram.json").exists()


def test_options_and_the_kenlm_module_override_them(lower, cli):
    with messages():
        as_kenlm = tallygram.kenlm.Model("m.arpa")
    assert tg.load("m.arpa", lowercase=False).score("THE") == as_kenlm.score("THE") < lower.score("THE")


@pytest.mark.parametrize(
    "content", ["", "[]", "{}", '{"text": {}, "tokenizer": null, "mapped": {}, "unknown_words": 0}']
)
def test_damaged_settings_are_an_error(lower, content):
    Path("m.arpa.tallygram.json").write_text(content)
    with pytest.raises(tg.InputError, match=r"settings of m\.arpa, is damaged"):
        tg.load("m.arpa")


def test_a_stream_gets_a_warning(cli):
    with messages():
        result = cli("train", "corpus.txt", "-n", 2, "--lowercase", "--min-count", 2, "-o", "-")
    assert "`--lowercase`" in result.err
    assert "how many words <unk> stands for" in result.err


def test_a_settings_file_is_never_written_over_an_input(cli):
    Path("m.arpa.tallygram.json").write_text("the cat sat\n")
    result = cli("train", "m.arpa.tallygram.json", "--field=", "--lowercase", "-o", "m.arpa")
    assert (result.status, Path("m.arpa.tallygram.json").read_text()) == (2, "the cat sat\n")


def test_a_compressed_export_keeps_its_settings_when_its_old_name_is_used_again(folder):
    quietly(tg.train, ["The cat sat"], 2, lowercase=True, output="m.arpa")
    Path("m.arpa.gz").write_bytes(gzip.compress(Path("m.arpa").read_bytes()))
    Path("m.arpa").unlink()
    quietly(tg.train, ["The dog sat"], 2, output="m.arpa")
    assert tg.load("m.arpa.gz").tokenizer.lowercase
    assert "The" in tg.load("m.arpa").vocabulary


def test_count_text_keeps_an_unknown_word_that_lower_case_would_change(folder):
    counts = tg.count(["The UNK sat"], 2, unk="UNK", lowercase=True)
    counts.save("c.txt")
    assert dict(tg.load_counts("c.txt").items()) == dict(counts.items())


def test_copies_find_their_own_settings_among_those_of_other_names(lower):
    Path("m.arpa.gz").write_bytes(gzip.compress(Path("m.arpa").read_bytes()))
    other = quietly(tg.train, SENTENCES, 2, tokenize="chars", unk="UNK", output="m.arpa")
    assert tg.load("m.arpa.gz").score("THE CAT") == lower.score("THE CAT")
    Path("m.arpa.gz").write_bytes(gzip.compress(Path("m.arpa").read_bytes()))
    assert tg.load("m.arpa.gz").score("the cat!") == other.score("the cat!")
