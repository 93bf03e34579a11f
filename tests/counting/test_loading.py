"""Reading files of counts: other tools' layouts, Web 1T's cut-off counts, and files with mistakes."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg
from tallygram.counting.counts import trie_of
from tests.helpers import SENTENCES, messages, zipf_sentences

pytestmark = pytest.mark.kernels


def written(text, name="counts.txt"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return name


def lines_of(items):
    return "".join(f"{' '.join(ngram)}\t{count}\n" for ngram, count in items)


def test_the_top_order_alone_implies_the_others(folder):
    counts = tg.count(SENTENCES, 3)
    assert dict(tg.load_counts(written(lines_of(counts.items(3)))).items()) == dict(counts.items())


def test_count_files_as_they_come(folder):
    counts = tg.count(SENTENCES, 3)
    halves = [item for part in (SENTENCES[:2], SENTENCES[2:]) for item in tg.count(part, 3).items()]
    tidy = lines_of(sorted(counts.items()))  # SRILM mixes the orders, depth first
    variants = [tidy, "\ufeff" + tidy.replace("\t", "  ").replace("\n", ".0\r\n\r\n").rstrip(), lines_of(halves)]
    for text in variants:
        assert dict(tg.load_counts(written(text)).items()) == dict(counts.items())
    by_order = [written(lines_of(counts.items(order)), f"{order}.gz") for order in (1, 2, 3)]
    assert dict(tg.load_counts(by_order).items()) == dict(counts.items())


def test_numbers_as_words_and_counts_past_32_bits(folder):
    counts = tg.load_counts(written("7 12\t5000000000\n12 7\t12\n"))
    assert (counts["7 12"], counts["12"], "5000000000" in counts.vocabulary) == (5 * 10**9, 5 * 10**9, False)
    (counts + counts).save("twice.txt")
    assert "7 12\t10000000000\n" in Path("twice.txt").read_text()
    with pytest.warns(tg.TallygramWarning, match="no </s>"):
        assert tg.estimate(counts, tg.AbsoluteDiscounting(0.5)).check().ok


@pytest.mark.parametrize("line", ["the cat sat", "the cat\t1.5", "the cat\t-1", "5", "a\t" + "9" * 20])
def test_a_bad_line_is_an_error_with_its_number(folder, line):
    with pytest.raises(tg.InputError, match=r"counts\.txt, line 3: .* whole number"):
        tg.load_counts(written(f"a\t1\n\n{line}\nb\t1\n"))


def test_other_mistakes(cli):
    tg.count(SENTENCES, 2, lowercase=True).save("c.counts")
    Path("cut.counts").write_bytes(Path("c.counts").read_bytes()[:-5] + b"xxxxx")
    for arguments, message in [
        (["train", "--counts", "model.tally"], "does not hold counts"),
        (["train", "--counts", written("")], "empty"),
        (["train", "--counts", "cut.counts"], "damaged"),
        (["train", "c.counts"], "goes after --counts"),
        (["convert", "c.counts"], "counts file"),
        (["train", "--counts", "c.counts", "-n", 3], "go up to order 2"),
        (["train", "--counts", "c.counts", "--tokenize", "chars"], "different tokenisers"),
        (["train", "--counts", "c.counts", "--method", "jelinek-mercer"], "--dev"),
        (["train"], "give a CORPUS"),
    ]:
        result = cli(*arguments, "-o", "m.tally")
        assert result.status
        assert message in result.err
    assert cli("count", "corpus.txt", "--counts", "c.counts", "-o", "c.counts").status == 2
    with pytest.raises(tg.UsageError, match="order 2 and 3"):
        tg.count(SENTENCES, 2) + tg.count(SENTENCES, 3)
    for table in ({"a": -1}, {"a": 0.5}, {"": 1}, {7: 1}, {"a": "1"}, {}):
        with pytest.raises(tg.TallygramError):
            tg.Counts.from_table(table)
    for wrong in [{("b", ""): 1}, {("b", 2): 1}, {b"b": 1}, *({"b": count} for count in (np.nan, None, [1], 10**18))]:
        with pytest.raises(tg.UsageError, match="'b'"):
            tg.Counts.from_table({"a": 1, **wrong, "c": 2})
    mixed = tg.Counts.from_table({"a\tb": 2.0, ("a", "b"): np.int8(1), ("a", "b c"): True, "z": 10**17 + 1})
    assert (mixed["a b"], mixed[["a", "b c"]], mixed["z"]) == (3, 1, 10**17 + 1)


def test_new_text_updates_counts_on_the_command_line(cli):
    written("The Cat\n", "old.txt")
    cli("count", "old.txt", "-n", 3, "--lowercase", "-o", "old.counts")
    assert (
        json.loads(cli("count", "corpus.txt", "--counts", "old.counts", "-o", "all.counts", "--json").out)["tokens"]
        == 36
    )
    cli("train", "--counts", "all.counts", "-o", "a.tally", "--max-vocab", 9)
    cli("train", "old.txt", "corpus.txt", "-n", 3, "--lowercase", "-o", "b.tally", "--max-vocab", 9)
    assert Path("a.tally").read_bytes() == Path("b.tally").read_bytes()


@pytest.fixture
def web_1t(folder):
    """Counts with those below 3 cut off, and the whole ones."""
    whole = tg.count(zipf_sentences(2000, words=60), 3)
    capitals = {"<s>": "<S>", "</s>": "</S>"}
    for order in (1, 2, 3):
        kept = [
            ([capitals.get(word, word) for word in ngram], count) for ngram, count in whole.items(order) if count > 2
        ]
        if order == 1:
            written(lines_of(kept), "web/data/1gms/vocab.gz")
            written(lines_of(kept), "web/data/1gms/vocab_cs.gz")
            written(f"{whole.tokens}\n", "web/data/1gms/total")
        else:
            written(lines_of(kept[:50]), f"web/data/{order}gms/{order}gm-0000.gz")
            written(lines_of(kept[50:]), f"web/data/{order}gms/{order}gm-0001.gz")
            written(f"{order}gm-0000.gz\tw0 w0\n", f"web/data/{order}gms/{order}gm.idx")
    return tg.load_counts("web"), whole


def test_web_1t_counts_divide_by_the_history_s_own_count(web_1t):
    counts, whole = web_1t
    assert dict(counts.items()) == {ngram: count for ngram, count in whole.items() if count > 2}
    assert trie_of(counts).settings.cut_off
    assert tg.estimate(counts, "stupid-backoff").prob("w0", "w1 w0") == pytest.approx(
        whole["w1 w0 w0"] / whole["w1 w0"]
    )


@pytest.mark.parametrize(
    "method", [tg.AddK(), tg.JelinekMercer(), tg.AbsoluteDiscounting(), tg.AbsoluteDiscounting(backoff=True)], ids=repr
)
def test_the_mass_that_was_cut_off_goes_to_the_lower_order(web_1t, method):
    model = tg.estimate(web_1t[0], method, dev=zipf_sentences(200, words=60, seed=1))
    assert model.check().worst_sum == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "method", ["witten-bell", "katz", "absolute-discounting", "kneser-ney", "modified-kneser-ney", "pitman-yor"]
)
def test_a_method_that_needs_the_rare_ngrams_says_so(web_1t, method):
    with pytest.raises(tg.InputError, match=r"cut-offs have removed their rare n-grams, and it needs \w+"):
        tg.estimate(web_1t[0], method)


def test_counts_given_as_text_name_the_flag(cli):
    for name in ("c.txt", "c.counts"):
        cli("count", "corpus.txt", "-n", 2, "-o", name)
    for command in ("train c.txt c.txt -n 2 -o m", "stats c.txt", "explain c.txt cat"):
        result = cli(*command.split())
        assert (result.status, result.err.count("c.txt looks like a count file")) == (0, 1)
    assert "goes after --counts" in cli("stats", "c.counts").err


@pytest.mark.parametrize(
    ("text", "warns"),
    [("<s>\t2\r\n<s> a\t2\r\n", True), ("a\t2\nb\t1\n", True), ("good\t1\nnot good\t0\n", False), ("a\t2\nb\n", False)],
)
def test_only_the_shape_of_a_count_file_is_warned_of(folder, text, warns):
    Path("rows.txt").write_text(text, newline="")
    with messages() as warned:
        tg.count("rows.txt", 1)
    assert any("load_counts" in each for each in warned) == warns


def test_count_files_that_contradict_each_other_are_refused(cli):
    Path("two.txt").write_text("a\t1\nb\t1\na b\t1\n")
    Path("three.txt").write_text("a\t1\nb\t1\nc\t1\na b\t1\nb c\t1\na b c\t1\n")
    Path("top.txt").write_text("a b\t100\n")
    assert (
        "'b' has 1, but the 2-grams that end in it have 101"
        in cli("count", "--counts", "two.txt", "top.txt", "-o", "c").err
    )
    assert cli("count", "--counts", "top.txt", "-o", "top.counts").status == 0
    assert tg.load_counts(["two.txt", "top.counts"])["b"] == 101
    assert "order 2 and 3; give -n 2" in cli("count", "--counts", "two.txt", "three.txt", "-o", "c").err
    assert dict(tg.load_counts(["two.txt", "three.txt"], 2).items(2)) == {("a", "b"): 2, ("b", "c"): 1}


def test_counts_that_would_overflow_are_refused(folder):
    Path("huge.txt").write_text("a\t999999999999999999\n" * 10)
    with pytest.raises(tg.InputError, match="add up to more than"):
        tg.load_counts("huge.txt")
    with pytest.raises(tg.InputError, match="add up to more than"):
        sum([tg.Counts.from_table({"a": 9 * 10**17})] * 11)


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("good_lines", [0, 3, 200])
def test_the_first_fault_of_a_count_file_is_named_however_far_threads_read_ahead(cli, monkeypatch, threads, good_lines):
    monkeypatch.setattr("tallygram.io.files.BLOCK_CHARACTERS", 32)
    Path("c.txt").write_bytes(b"a 1\n" * good_lines + b"bad line\n" + b"a 1\n" * 9 + b"\xff 3\n")
    result = cli("count", "--counts", "c.txt", "--threads", threads, "-o", "c.counts")
    assert f"line {good_lines + 1}: 'bad line'" in result.err
