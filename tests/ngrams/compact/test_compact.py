"""A compact model scores like the plain one, reads the same in place and unpacked, and survives damage."""

import json
import pickle
import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.ngrams.plain import PlainLayout
from tallygram.scoring.model import engine_of
from tests.helpers import loaded, messages, quietly, saved, small_blocks, zipf_sentences
from tests.strategies import arpa_files, block_rows, corpora, orders, queries

pytestmark = pytest.mark.kernels


@given(corpora, orders, queries, block_rows, st.booleans(), st.sampled_from(["katz", "add-k", "stupid-backoff", "mle"]))
def test_a_model_with_few_distinct_values_loses_nothing(corpus, order, unseen, rows, wide, method):
    model = quietly(tg.train, corpus, order, method)
    with small_blocks(rows, wide):
        compact = loaded(saved(model, compact=True))
    assert (compact.compact, compact.ngrams, compact.method) == (True, model.ngrams, model.method)
    assert list(compact.score_batch(corpus + unseen)) == list(model.score_batch(corpus + unseen))
    for history in unseen:
        assert list(compact.distribution(history)) == list(model.distribution(history))
        assert compact.predict(history, 3, prefix="e") == model.predict(history, 3, prefix="e")


@given(arpa_files(), queries)
def test_a_foreign_model_with_gaps_and_empty_orders_loses_nothing(file, lines):
    with messages():
        model = loaded(file[0])
    compact = loaded(saved(model, compact=True))
    assert list(compact.score_batch(lines)) == list(model.score_batch(lines))
    assert saved(compact, "m.arpa") == saved(model, "m.arpa")


@pytest.mark.parametrize(
    ("options", "is_interpolated"),
    [({}, True), ({"prune": [0, 0, 1]}, True), ({"method": "katz"}, False), ({"max_ngrams": 5000}, True)],
)
def test_any_rows_read_in_place_are_those_of_the_whole_model(options, is_interpolated):
    model = quietly(tg.train, zipf_sentences(2500, 700), 5, **options)
    layout, generator = engine_of(loaded(saved(model, compact=True))).layout, random.Random(0)
    assert layout.orders[1].shape.is_interpolated is is_interpolated
    whole = PlainLayout.of(layout).order_rows()
    for original, unpacked, in_place in zip(
        engine_of(model).layout.order_rows(), whole, layout.order_rows(), strict=True
    ):
        assert np.array_equal(unpacked.word, original.word)
        assert np.array_equal(unpacked.children, original.children)
        size = len(original.word)
        for rows in [slice(None), *(slice(*sorted(generator.choices(range(size + 1), k=2))) for _ in range(5))]:
            for name in ("word", "log_prob", "log_backoff", "children")[: 2 if original.children is None else 4]:
                assert np.array_equal(getattr(in_place, name)[rows], getattr(unpacked, name)[rows])


def test_each_probability_of_an_interpolated_model_stays_close():
    model = quietly(tg.train, zipf_sentences(6000, 2000), 4)
    for exact, coded in zip(
        engine_of(model).layout.log_probs, engine_of(loaded(saved(model, compact=True))).layout.log_probs, strict=True
    ):
        np.testing.assert_allclose(10.0 ** coded[:], 10.0**exact, rtol=0.05)


@pytest.mark.parametrize("method", ["modified-kneser-ney", "katz", "witten-bell"])
@pytest.mark.parametrize("seed", range(3))
def test_a_quantized_model_is_close_and_exports_what_it_scores(kenlm, tmp_path, method, seed):
    model, test = quietly(tg.train, zipf_sentences(6000, 2000, seed), 4, method), zipf_sentences(300, 2000, seed=9)
    content = saved(model, compact=True)
    compact = loaded(content)
    assert len(content) < len(saved(model)) / 4
    assert compact.evaluate(test).perplexity == pytest.approx(model.evaluate(test).perplexity, rel=0.005)
    assert 1e-4 < abs(compact.check().worst_sum - 1) < compact.check().tolerance

    compact.save(tmp_path / "m.arpa")
    peer, plain = kenlm.Model(str(tmp_path / "m.arpa")), loaded(saved(compact, compact=False))
    assert [peer.score(line) for line in test] == pytest.approx(compact.score_batch(test), rel=1e-5)
    for each in (plain, loaded(saved(compact)), pickle.loads(pickle.dumps(compact))):
        assert list(each.score_batch(test)) == list(compact.score_batch(test))
        assert each.predict("w0", 20) == compact.predict("w0", 20)
        assert each.check().ok
    assert tg.prune(compact, max_ngrams=9000).check().worst_sum == pytest.approx(1, abs=1e-5)


def test_damage_never_crashes(monkeypatch):
    # The spare zeros of so small a file would get it verified at opening, and the damage must reach the kernels.
    monkeypatch.setattr("tallygram.formats.native.own_files.may_be_zeroed", lambda content: False)
    lines = zipf_sentences(600, words=500)
    content, generator, scored = saved(quietly(tg.train, lines, 3), compact=True), random.Random(0), 0
    for _ in range(200):
        damaged, start = bytearray(content), generator.randrange(16, len(content) - 400)
        damaged[start : start + 400] = generator.choice([generator.randbytes(400), b"\xff" * 400, b"\x80" * 400])
        with suppress(tg.InputError), np.errstate(all="ignore"):
            model = loaded(damaged)
            scored += len(model.score_batch(lines)) > 0
            for line in lines[:5]:
                model.predict(line)
                model.distribution(line)
                model.advance_batch([model.advance(model.start(), "w0")[1]] * 2, ["w1", "w2"])
        with pytest.raises(tg.InputError, match="damaged"):
            loaded(damaged).check()
    assert scored > 100


def test_the_command(cli, model):
    assert cli("convert", "model.tally", "-o", "small.tally", "--compact").status == 0
    assert "compact" in cli("info", "small.tally", "--check").out
    assert cli("convert", "small.tally", "-o", "-").out.encode() == saved(model, "m.arpa")


def test_the_report_describes_the_file_that_was_written(cli):
    assert json.loads(cli("convert", "model.tally", "--compact", "--json", "-o", "c.tally").out)["compact"]
    assert not json.loads(cli("convert", "c.tally", "--json", "-o", "plain.tally").out)["compact"]


@pytest.mark.parametrize("option", [{"compact": True}, {"format": "arpa"}])
def test_how_to_save_is_refused_without_an_output(option):
    with pytest.raises(tg.UsageError, match=f"no use for {next(iter(option))}="):
        tg.train(["a b"], 2, **option)
