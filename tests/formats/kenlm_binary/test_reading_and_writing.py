"""KenLM's binary files: KenLM reads the files that we write, and we read the files that it writes."""

import gzip
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram import kenlm as ours
from tallygram.formats.kenlm_binary.header import KenlmHeader, Sections
from tallygram.formats.kenlm_binary.options import KenlmOptions
from tallygram.formats.kenlm_binary.probing import ProbingFile
from tallygram.formats.models import write_kenlm
from tallygram.runtime.resources import Resources
from tallygram.scoring.model import engine_of
from tallygram.scoring.saving import rows_to_save
from tests.helpers import (
    FLASHLIGHT,
    as_kenlm_sees,
    client,
    loaded,
    messages,
    quietly,
    saved,
    small_blocks,
    zipf_sentences,
)
from tests.strategies import arpa_files, corpora, queries

pytestmark = pytest.mark.kernels

TEXT = zipf_sentences(1500, words=2000)
QUERIES = [*TEXT[:20], *zipf_sentences(40, words=2200, seed=1), "", " ".join(TEXT[:60])]
KINDS = {
    "probing": KenlmOptions(),
    "tight": KenlmOptions(multiplier=1.01),
    "probing -v": KenlmOptions(has_words=False),
    "trie": KenlmOptions(is_trie=True),
    "trie -a -v": KenlmOptions(is_trie=True, table_bits=255, has_words=False),
    "trie -q": KenlmOptions(is_trie=True, codes=(10, 7)),
    "trie -q -a": KenlmOptions(is_trie=True, codes=(4, 3), table_bits=2),
}


@pytest.fixture(scope="module")
def large():
    return tg.train(TEXT, 4)


def written(model, options, path):
    with rows_to_save(engine_of(model).stored, Resources.of(None, None, Path(path).parent)) as (layout, store):
        write_kenlm(layout, path, options, store)
    return str(path)


def assert_same_answers(kenlm, path, lines):
    """Assert that our scores and states match KenLM's for each token, in whole sentences and word by word."""
    mine, theirs = ours.Model(path), kenlm.Model(str(path))
    my_states, their_states = {}, {}
    for line in lines:
        for flags in ((True, True), (False, False)):
            expected = list(theirs.full_scores(line, *flags))
            assert np.allclose(list(mine.full_scores(line, *flags)), expected, atol=1e-4, rtol=0)
        state, their_state = ours.State(), kenlm.State()
        for word, answer in zip(line.split(), expected, strict=True):
            found = mine.BaseFullScore(state, word, state := ours.State())
            theirs.BaseScore(their_state, word, their_state := kenlm.State())
            assert np.allclose((found.log_prob, found.ngram_length, found.oov), answer, atol=1e-4, rtol=0)
            assert my_states.setdefault(state, len(my_states)) == their_states.setdefault(
                their_state, len(their_states)
            )


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(
    corpus=corpora,
    order=st.integers(1, 6),
    unseen=queries,
    how=st.sampled_from([{}, {"method": "katz"}, {"method": "add-k"}, {"prune": [1]}, {"max_ngrams": 30}]),
)
def test_kenlm_reads_what_we_write(kenlm, tmp_path_factory, kind, corpus, order, unseen, how):
    corpus = [[word.rstrip("\0") for word in words] for words in corpus]
    lines = [" ".join(words) for words in corpus + unseen]
    with messages(), small_blocks(16):
        model = tg.train(corpus, order, **how)
        path = written(model, KINDS[kind], tmp_path_factory.mktemp("kenlm") / "m.bin")
    assert_same_answers(kenlm, path, lines)
    if not KINDS[kind].codes:
        peer = kenlm.Model(path)
        expected = model.score_batch(as_kenlm_sees(line, model) for line in lines)
        assert [peer.score(line) for line in lines] == pytest.approx(expected, abs=1e-4)
        assert tg.load(path).score_batch(lines) == pytest.approx(model.score_batch(lines), abs=1e-4)


@given(arpa_files(), queries)
def test_a_foreign_model_keeps_its_scores_and_comes_back(kenlm, tmp_path_factory, arpa, unseen):
    with messages():
        model = loaded(arpa[0])
    lines = [" ".join(words) for words in unseen]
    for format in ("kenlm", "kenlm-trie"):
        model.save(path := tmp_path_factory.mktemp("kenlm") / "m", format=format)
        assert_same_answers(kenlm, path, lines)
        assert tg.load(path).score_batch(lines) == pytest.approx(model.score_batch(lines), abs=1e-4)
        if all(max(column) <= 0 for column in engine_of(model).layout.log_probs if len(column)):
            assert saved(tg.load(path), "m.arpa") == saved(model, "m.arpa")


@pytest.mark.parametrize("kind", KINDS)
def test_a_larger_model_in_kenlm_and_flashlight(kenlm, large, tmp_path, kind):
    path = written(large, KINDS[kind], tmp_path / "m.bin")
    assert_same_answers(kenlm, path, QUERIES)
    header_bytes = len(KINDS[kind].header(large.ngrams).packed())
    words = sum(len(word.encode()) + 1 for word in large.vocabulary) * KINDS[kind].has_words
    assert Path(path).stat().st_size == header_bytes + KINDS[kind].model_bytes(large.ngrams) + words
    tolerance = {"trie -q": 0.001, "trie -q -a": 0.1}.get(kind, 1e-6)
    assert tg.load(path).evaluate(QUERIES[:20]).perplexity == pytest.approx(
        large.evaluate(QUERIES[:20]).perplexity, rel=tolerance
    )
    client("flashlight.lib.text")
    words = sorted({word for line in QUERIES for word in line.split()})
    result = subprocess.run(
        [sys.executable, "-c", FLASHLIGHT, path],
        input=json.dumps([words, QUERIES]),
        capture_output=True,
        text=True,
        check=True,
    )
    assert list(map(float, result.stdout.split())) == pytest.approx(tg.load(path).score_batch(QUERIES), abs=1e-4)


def test_the_file_does_not_depend_on_threads_or_blocks(large):
    for format in ("kenlm", "kenlm-trie"):
        expected = saved(large, format=format, threads=1)
        with small_blocks(200):
            assert saved(large, format=format, threads=3) == expected


@pytest.mark.filterwarnings("ignore:.*are unknown to the model")
def test_every_shared_file_scores_as_in_kenlm(data, kenlm):
    paths = [path for path in (data / "kenlm").rglob("*") if path.suffix in (".bin", ".scorer", ".kenlm")]
    lines = (data / "kenlm/genesis.txt").read_text().splitlines()[:60]
    lines += [line.lower() for line in lines] + [
        "the oilers are in the playoffs .",
        "she had your dark suit in greasy wash water",
    ]
    assert len(paths) == 5
    for path in paths:
        assert_same_answers(kenlm, path, lines)
        peer, model = kenlm.Model(str(path)), tg.load(path)
        assert model.score_batch(lines) == pytest.approx(
            [sum(each[0] for each in peer.full_scores(line)) for line in lines], abs=1e-4
        )


def test_recovery_gives_back_the_arpa_file(data):
    expected = saved(tg.load(data / "kenlm/genesis.4gram.prune-0-1.arpa.gz"), "m.arpa")
    assert saved(tg.load(data / "kenlm/genesis.prune-0-1.probing.bin"), "m.arpa") == expected


def test_our_tables_hold_the_same_keys_and_flags_as_kenlms(data, tmp_path):
    theirs = ProbingFile.read((data / "kenlm/genesis.prune-0-1.probing.bin").read_bytes(), "")
    mine = ProbingFile.read(saved(tg.load(data / "kenlm/genesis.4gram.prune-0-1.arpa.gz"), "m.bin"), "")
    assert mine.header == theirs.header
    for own, other in list(zip(mine.tables, theirs.tables, strict=True))[1:]:
        for name in own.dtype.names[1:]:
            assert np.array_equal(np.sort(own[name].view("u4")), np.sort(other[name].view("u4")))


def test_rest_costs_and_data_after_the_model_are_passed_over(large, kenlm, tmp_path):
    content = saved(large, "m.bin")
    plain, file = ProbingFile.read(content, ""), Sections(content, "")
    header = KenlmHeader.read(file)
    parts = [content[:96] + b"\1" + content[97 : file.at], file.take(8 + 12 * header.slots(1)).tobytes()]
    for order, table in enumerate(plain.tables, 1):
        slots = file.take(len(table) + (order == 1), table.dtype).view("u1").reshape(-1, table.itemsize)
        parts.append(np.pad(slots, ((0, 0), (0, 4 * (order < large.order))), constant_values=200).tobytes())
    (tmp_path / "rest.bin").write_bytes(b"".join(parts) + content[file.at :])
    assert_same_answers(kenlm, tmp_path / "rest.bin", QUERIES)
    longer = loaded((tmp_path / "rest.bin").read_bytes() + b"TRIE\0\xff" * 50)
    assert saved(longer, "m.arpa") == saved(large, "m.arpa")


@pytest.mark.filterwarnings("ignore:.*has to try every word")
def test_a_probing_file_serves_every_query(large, cli):
    large.save("m.bin")
    model = tg.load("m.bin")
    assert model.ngrams == large.ngrams
    assert dict(model.predict("w0", 3, prefix="w1")) == pytest.approx(dict(large.predict("w0", 3, prefix="w1")))
    for copy in (
        pickle.loads(pickle.dumps(each)) for each in (model, loaded(gzip.compress(Path("m.bin").read_bytes())))
    ):
        assert copy.advance(model.start(), "w1") == model.advance(model.start(), "w1")
    Path("text.txt").write_text("\n".join(TEXT[:30]))
    large.save("m.tally")
    for command in ("score", "perplexity", "filter"):
        assert cli(command, "m.bin", "text.txt").out == cli(command, "m.tally", "text.txt").out != ""
    for command in (
        "prune m.bin -n 2 -o p",
        "mix m.bin m.tally --weights .5,.5 -o p",
        "explain m.bin w0",
        "info m.bin --check",
    ):
        assert "`tallygram convert m.bin" in cli(*command.split()).err
    assert cli("convert", "m.bin", "-o", "back.arpa").status == 0
    assert Path("back.arpa").read_bytes() == saved(large, "m.arpa")


@pytest.mark.parametrize("kind", ["probing -v", "trie -a -v"])
def test_without_spellings_a_file_can_only_score(large, tmp_path, kind):
    model = pickle.loads(pickle.dumps(loaded(Path(written(large, KINDS[kind], tmp_path / "m.bin")).read_bytes())))
    assert ("w1" in model.vocabulary, "new" in model.vocabulary) == (True, False)
    assert model.score("w1 w2 new") == pytest.approx(large.score("w1 w2 new"))
    for action in (model.predict, model.generate, model.check, lambda: model.save(tmp_path / "m.arpa")):
        with pytest.raises(tg.UsageError, match="without its words"):
            action()


def test_settings_travel_beside_a_kenlm_file(folder):
    model = tg.train([line.upper() for line in TEXT], 3, lowercase=True, min_count=2, output="m.bin")
    assert tg.load("m.bin").score("W0 new W1") == pytest.approx(model.score("W0 new W1"))


@pytest.mark.parametrize(
    "command",
    [
        "train corpus.txt",
        "convert model.tally",
        "prune model.tally -n 2",
        "mix model.tally model.tally --weights .5,.5",
    ],
)
@pytest.mark.parametrize(
    ("flags", "kind"),
    [("m.klm", (False, False)), ("m --format kenlm-trie", (True, False)), ("m.binary --compact", (True, True))],
)
def test_each_command_writes_each_kind(cli, command, flags, kind):
    assert cli(*command.split(), "-o", *flags.split()).status == 0
    header = KenlmHeader.read(Sections(Path(flags.split()[0]).read_bytes(), ""))
    assert (header.is_trie, header.is_quantized) == kind


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--method stupid-backoff", "gives scores"),
        ("--format kenlm --compact", "KenLM trie"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_text_is_read(cli, flags, reason):
    Path("bad.txt").write_bytes(b"\xff")
    assert reason in cli("train", "bad.txt", "-o", "m.bin", *flags.split()).err


def test_a_word_with_a_zero_byte_is_refused():
    with pytest.raises(tg.OutputError, match="zero byte"):
        saved(quietly(tg.train, [["a\0b"]], 2), "m.bin")


def test_a_cut_file_is_an_error_and_a_full_table_is_no_hang(large):
    content = saved(large, "m.bin")
    for size in [*range(40, len(content), 9973), len(content) - 1]:
        with pytest.raises(tg.InputError, match="cut short"):
            loaded(content[:size])
    changed = bytearray(content)
    for table in ProbingFile.read(changed, "").tables[1:]:
        table["key"][table["key"] == 0] = 12345
    full = loaded(bytes(changed))
    assert full.score_batch(QUERIES) == pytest.approx(large.score_batch(QUERIES))
    with pytest.raises(tg.InputError, match="damaged"):
        saved(full)


@pytest.mark.kernels
def test_spellings_are_read_when_needed_and_must_match_their_hashes(large):
    content = saved(large, "m.bin")
    changed = loaded(content[:-2] + b"?\0")
    assert changed.score_batch(QUERIES).tolist() == loaded(content).score_batch(QUERIES).tolist()
    assert len(changed.vocabulary) == len(large.vocabulary)
    with pytest.raises(tg.InputError, match="do not match their hashes"):
        changed.predict()
    assert sorted(loaded(content).vocabulary) == sorted(large.vocabulary)


def test_a_long_recovery_says_so_first(large, monkeypatch):
    monkeypatch.setattr("tallygram.formats.kenlm_binary.recovery._PAIRS_A_SECOND", 1000)
    with messages() as said:
        saved(loaded(saved(large, "m.bin")), threads=1)
    assert "its 2-grams takes" in said[0]
    assert "minutes" in said[0]
