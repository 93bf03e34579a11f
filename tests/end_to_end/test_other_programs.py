"""Other projects' programs work unmodified with our KenLM module and our exported files."""

import copy
import json
import math
import pickle
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg
from tallygram import kenlm as ours
from tests.helpers import FLASHLIGHT, SENTENCES, client, quietly, saved, zipf_sentences
from tests.systems import ON_WINDOWS

TEXT = zipf_sentences(1500, words=200)
QUERIES = [*TEXT[:5], *zipf_sentences(15, words=60, seed=1)]


@pytest.fixture(scope="module", params=["trained", "mixed", "pruned", "pruned in training"])
def exported(request, tmp_path_factory):
    """A model, and its ARPA file."""
    model = quietly(tg.train, TEXT, 3, max_ngrams=2000 if request.param == "pruned in training" else None)
    if request.param == "mixed":
        model = tg.mix([model, tg.train(zipf_sentences(200, words=260, seed=2), 2, "witten-bell")], [0.7, 0.3])
    elif request.param == "pruned":
        model = tg.prune(model, max_ngrams=2000)
    path = tmp_path_factory.mktemp("exported") / "model.arpa"
    model.save(path)
    return model, path


def test_kaldilm(exported):
    """Walk the automaton that kaldilm builds, taking the back-off arc only where the word has no arc."""
    model, path = exported
    client("kaldilm")
    code = """if True:
        import kaldilm, sys
        print(kaldilm.arpa2fst(sys.argv[1], write_symbol_table=sys.argv[2], disambig_symbol="#0"))
    """
    symbols = path.with_name("words.txt")
    lines = subprocess.run(
        [sys.executable, "-c", code, path, symbols], capture_output=True, text=True, check=True
    ).stdout
    names = {number: word for word, number in map(str.split, symbols.read_text().splitlines())}
    rows, arcs = [line.split() for line in lines.splitlines() if line], defaultdict(dict)
    for row in rows:
        word, target, cost = ("</s>", None, row[1:]) if len(row) < 3 else (names.get(row[2], row[2]), row[1], row[4:])
        arcs[row[0]][word] = (target, float(*cost))
    for line in QUERIES:
        state, total = rows[0][0], 0
        for word in [*line.split(), "</s>"]:
            while word not in arcs[state]:
                state, cost = arcs[state]["#0"]
                total += cost
            state, cost = arcs[state][word]
            total += cost
        assert -total / math.log(10) == pytest.approx(model.score(line), abs=1e-3)


def test_pocketsphinx(exported):
    (model, path), sphinx = exported, client("pocketsphinx")
    peer, log_math = sphinx.NGramModel.readfile(str(path)), sphinx.LogMath()
    for line in QUERIES:
        words = ["<s>", *line.split(), "</s>"]
        theirs = [log_math.log_to_log10(peer.prob(words[max(0, i - 2) : i + 1][::-1])) for i in range(1, len(words))]
        assert theirs == pytest.approx([token.log_prob for token in model.score_tokens(line)], abs=5e-4)


def test_flashlight(exported):
    model, path = exported
    client("flashlight.lib.text")
    given = json.dumps([list(model.vocabulary), QUERIES])  # in a process of its own, as it bundles another KenLM
    result = subprocess.run(
        [sys.executable, "-c", FLASHLIGHT, path], input=given, capture_output=True, text=True, check=True
    )
    assert list(map(float, result.stdout.split())) == pytest.approx(model.score_batch(QUERIES), abs=1e-4)


def test_irstlm(exported):
    (model, path), program = exported, Path("/usr/lib/irstlm/bin/compile-lm")
    if ON_WINDOWS or not program.exists():  # Wine sees Linux's files.
        pytest.skip("Debian's irstlm package is not installed")
    path.with_name("test.txt").write_text("".join(f"<s> {line} </s>\n" for line in QUERIES))
    result = subprocess.run(
        [program, path, f"--eval={path.with_name('test.txt')}"], capture_output=True, text=True, check=True
    )
    assert float(re.search(r" PP=(\S+)", result.stdout)[1]) == pytest.approx(
        model.evaluate(QUERIES).perplexity, abs=0.006
    )


DECODE = """if True:
    import json, multiprocessing, sys
    import numpy as np
    if sys.argv[1] == "ours":
        import tallygram.kenlm
        tallygram.kenlm.install()
    import kenlm, pyctcdecode
    assert kenlm.__name__ == {"ours": "tallygram.kenlm", "theirs": "kenlm"}[sys.argv[1]]
    decoder = pyctcdecode.build_ctcdecoder(["", " ", *"abcdefghijklmnopqrstuvwxyz"], sys.argv[2], alpha=1)
    decoder.save_to_dir(sys.argv[3])
    decoder = pyctcdecode.BeamSearchDecoderCTC.load_from_dir(sys.argv[3])
    logits = list(np.load("logits.npz").values())
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(json.dumps([[decoder.decode(each) for each in logits], decoder.decode_batch(pool, logits)]))
"""


def test_pyctcdecode_decodes_the_same(kenlm, folder, model):
    client("pygtrie")
    model.save("model.arpa")
    random, alphabet = np.random.default_rng(0), "_ abcdefghijklmnopqrstuvwxyz"
    frames = [np.eye(len(alphabet))[[alphabet.index(each) for each in "_".join(line)]] for line in SENTENCES]
    logits = [5.5 * each + random.normal(0, 1.3, each.shape) for each in frames]
    np.savez("logits.npz", *logits)
    results = []
    for module in ("theirs", "ours"):
        Path(module).mkdir()
        run = subprocess.run(
            [sys.executable, "-c", DECODE, module, "model.arpa", module], capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        results += json.loads(run.stdout)
    assert results == [results[0]] * 4
    greedy = ["".join(alphabet[best] for best in each.argmax(axis=1)).replace("_", "") for each in logits]
    assert sum(map(str.__eq__, results[0], SENTENCES)) > sum(map(str.__eq__, greedy, SENTENCES))  # the model mattered


def test_the_module_answers_as_kenlm_does(kenlm, exported):
    mine, theirs = ours.Model(exported[1]), kenlm.Model(str(exported[1]))
    assert (mine.order, mine.path, bool(mine)) == (theirs.order, theirs.path, True)
    for word in ("w0", b"w1", "unseen", "<s>", "</s>", "<unk>", ""):
        assert (word in mine) == (word in theirs)
    for line in [*QUERIES, "w0 unseen <unk> w1", "", b"w0 w1"]:
        assert mine.perplexity(line) == pytest.approx(theirs.perplexity(line), rel=1e-5)
        for flags in ({}, {"bos": False}, {"eos": False}):
            assert mine.score(line, **flags) == pytest.approx(theirs.score(line, **flags), abs=1e-4)
            assert np.allclose(
                list(mine.full_scores(line, **flags)), list(theirs.full_scores(line, **flags)), atol=1e-5
            )

        def walk(module, model, first, line=line):
            state, results = module.State(), []
            if first:
                getattr(model, first)(state)
            for word in [*(line.decode() if isinstance(line, bytes) else line).split(), "</s>"]:
                full = model.BaseFullScore(state, word, module.State())
                results.append(
                    (model.BaseScore(state, word, state := module.State()), full.log_prob, full.ngram_length, full.oov)
                )
            return results

        for first in (None, "BeginSentenceWrite", "NullContextWrite"):
            assert np.allclose(walk(ours, mine, first), walk(kenlm, theirs, first), atol=1e-5)


class Labelled(ours.LanguageModel):
    def __init__(self, label, path):
        config = ours.Config()
        config.load_method = 0
        super().__init__(path, config)
        self.label = label


def test_what_clients_rely_on(folder, model):
    mine = pickle.loads(pickle.dumps(Labelled("pets", Path("model.tally"))))
    assert (type(mine), mine.label, mine.score("the cat")) == (Labelled, "pets", model.score("the cat"))
    start, state = ours.State(), ours.State()
    mine.BeginSentenceWrite(start)
    mine.BaseScore(ours.State(), "<s>", state)
    assert len({start, state, ours.State()}) == 2
    assert mine.BaseScore(state, "the", state) + mine.BaseScore(state, "cat", state) == model.score(
        "the cat", eos=False
    )
    copies = [copy.copy(state), copy.deepcopy(state), pickle.loads(pickle.dumps(state))]
    assert copies == [state] * 3
    mine.BaseScore(state, "unseen", state)
    assert state == ours.State() != copies[0]
    with pytest.raises(OSError, match="missing"):
        ours.Model("missing.arpa")
    quietly(tg.train, SENTENCES, 2, closed_vocab=True, output="closed.tally")
    assert -110 < ours.Model("closed.tally").score("the unseen") <= -100


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["trie", "trie-q8"])
def test_kenlm_tries_give_kenlms_scores(data, kenlm, folder, name):
    path = data / f"kenlm/genesis.prune-0-1.{name}.bin"
    model, peer = tg.load(path), kenlm.Model(str(path))
    lines = (data / "kenlm/genesis.txt").read_text().splitlines()
    for line in [*lines[:300], *(" ".join([*line.split()[::-1], "unseen"]) for line in lines[:100])]:
        assert np.allclose(
            [token.log_prob for token in model.score_tokens(line)],
            [each[0] for each in peer.full_scores(line)],
            atol=1e-4,
            rtol=0,
        )
    assert tg.prune(model, max_ngrams=5000).check().ok

    content = path.read_bytes()
    for size in [*range(40, len(content), 1999), len(content) - 1]:
        Path("cut.bin").write_bytes(content[:size])
        with pytest.raises(tg.InputError, match="cut short"):
            tg.load("cut.bin")


def test_a_kenlm_trie_holds_its_arpa(data):
    from_arpa = tg.load(data / "kenlm/genesis.4gram.prune-0-1.arpa.gz")
    assert saved(tg.load(data / "kenlm/genesis.prune-0-1.trie.bin"), "m.arpa") == saved(from_arpa, "m.arpa")
