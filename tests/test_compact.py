import pickle
import random
from contextlib import suppress

import numpy as np
import pytest
from helpers import loaded, quietly, saved, small_blocks, zipf_sentences
from hypothesis import given
from hypothesis import strategies as st
from strategies import block_rows, corpora, orders, queries

import tallygram as tg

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


@pytest.mark.parametrize("method", ["modified-kneser-ney", "katz", "witten-bell"])
@pytest.mark.parametrize("seed", range(3))
def test_a_quantized_model_is_close_and_exports_what_it_scores(kenlm, tmp_path, method, seed):
    model, test = quietly(tg.train, zipf_sentences(6000, 2000, seed), 4, method), zipf_sentences(300, 2000, seed=9)
    content = saved(model, compact=True)
    compact = loaded(content)
    assert len(content) < len(saved(model)) / 2.5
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


def test_damage_never_crashes():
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
        with pytest.raises(tg.InputError, match="damaged"):
            loaded(damaged).check()
    assert scored > 100


def test_the_command(cli, model):
    assert cli("convert", "model.tally", "-o", "small.tally", "--compact").status == 0
    assert "compact" in cli("info", "small.tally", "--check").out
    assert cli("convert", "small.tally", "-o", "-").out.encode() == saved(model, "m.arpa")
