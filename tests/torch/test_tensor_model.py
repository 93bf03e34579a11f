"""`TensorModel` against `Model`, both on the CPU and through the Triton kernels."""

import copy
import doctest
import io
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import tallygram as tg
from tallygram.smoothing.methods.registry import METHODS
from tallygram.torch import TensorModel, device_trie, tensor_model
from tests.helpers import SENTENCES, quietly

IDS, EOS = 40, 11
# The ids sort otherwise as words ("10" before "2") than as numbers, and those from 30 up are never seen.
SEQUENCES = (np.random.default_rng(0).zipf(1.3, (300, 7)) * 7 % 30).tolist()
QUERIES = [SEQUENCES[0][:5], [7, 35, 7, 14, EOS], [29, 3, 3, 7, 7]]


def trained(order=3, sequences=SEQUENCES, **options):
    return quietly(tg.train, sequences, order, **options)


def expected_row(model, state, ids, eos_id):
    """Return the natural log probability of each id, from `Model.advance` alone."""
    row = np.array([model.advance(state, token)[0] for token in range(ids)]) * math.log(10)
    if eos_id is not None and (model.tokenizer or tg.Tokenizer()).token(eos_id) != "</s>":
        row[eos_id] = np.logaddexp(row[eos_id], model.advance(state, "</s>")[0] * math.log(10))
    return row


def assert_same(model, device, queries=QUERIES, ids=IDS, eos_id=EOS, bos=True):
    """Assert that every row of scores along the queries is the model's, and that `score` agrees. Return the module."""
    lm = TensorModel(model, ids, eos_id=eos_id).to(device)
    tokens = torch.tensor(queries, device=device)
    states, own_states = lm.start(len(queries), bos=bos), [model.start(bos)] * len(queries)
    scores = lm.score(tokens, bos=bos).cpu().numpy()
    for position, column in enumerate(tokens.T):
        expected = np.array([expected_row(model, state, ids, eos_id) for state in own_states])
        found = lm.next_log_probs(states)
        assert (found.dtype, found.device) == (torch.float32, tokens.device)
        np.testing.assert_allclose(found.cpu(), expected, rtol=0, atol=1e-4)
        np.testing.assert_allclose(
            scores[:, position], expected[range(len(queries)), column.tolist()], rtol=0, atol=1e-4
        )
        states = lm.advance(states, column)
        own_states = list(model.advance_batch(own_states, column.tolist())[1])
    return lm


def uses_kernels(device):
    return torch.device(device).type in tensor_model._KERNEL_DEVICES


@pytest.mark.filterwarnings("ignore:learned smoothing shows no clear gain")
@pytest.mark.parametrize("name", METHODS)
def test_every_method(device, name):
    lm = assert_same(trained(method=name), device)
    assert lm.is_on_gpu == (uses_kernels(device) and name != "add-k")


@pytest.mark.parametrize(("order", "bos"), [(1, True), (2, True), (6, True), (4, False)])
def test_every_order_and_start(device, order, bos):
    assert_same(trained(order, method="stupid-backoff" if order == 4 else "witten-bell"), device, bos=bos)


@pytest.mark.parametrize("eos_id", [None, 39])
def test_unknown_words_inside_ngrams(device, eos_id):
    model = trained(max_vocab=12)
    assert model.unknown_words > 1
    assert_same(model, device, eos_id=eos_id)


def test_fewer_ids_than_the_model_has(device):
    assert_same(trained(), device, [[7, 3, 7, 7]], ids=12)


def test_pruned_compact_and_probing_models(device, folder):
    trained().save("compact.tally", compact=True)
    trained().save("probing.bin")
    assert_same(quietly(tg.prune, trained(), max_ngrams=200), device)
    assert assert_same(tg.load("compact.tally"), device).is_on_gpu == uses_kernels(device)
    assert not assert_same(tg.load("probing.bin"), device).is_on_gpu


def test_a_foreign_file_with_missing_rows(device, folder):
    sections = [
        "-1\t<unk>\t-0.2\n-99\t<s>\t-0.5\n-1\t</s>\n-0.7\t7\t0.1\n-0.6\t14\t-0.3\n-0.9\t3",
        "-0.2\t7 14\t-0.4\n-0.3\t<unk> 7",
    ]
    sections.append("-0.1\t<s> 7 <unk>\n-0.15\t3 3 7\n-0.25\t7 14 </s>")
    text = "".join(f"\\{order}-grams:\n{rows}\n\n" for order, rows in enumerate(sections, 1))
    (folder / "m.arpa").write_text(f"\\data\\\nngram 1=6\nngram 2=2\nngram 3=3\n\n{text}\\end\\\n")
    with pytest.warns(tg.TallygramWarning, match="missing prefix"):
        model = tg.load("m.arpa", tokenize="whitespace")
    assert_same(model, device)


def test_a_mixture_goes_through_the_cpu(device):
    mixture = tg.Mixture([trained(max_vocab=12), trained(2, [[35, 7, 36], [36, 3]])], [0.7, 0.3])
    assert not assert_same(mixture, device).is_on_gpu


@pytest.mark.parametrize("eos_id", [None, 2])
def test_subwords_whose_ids_include_the_markers(device, folder, eos_id):
    import sentencepiece

    with open("sp.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES), model_writer=file, vocab_size=35, model_type="bpe", minloglevel=2
        )
    model = trained(sequences=SENTENCES, tokenize="sp.model", method="witten-bell")
    ids = sentencepiece.SentencePieceProcessor("sp.model").encode(SENTENCES[0])[:3]
    assert TensorModel(model).ids == 35
    assert_same(model, device, [[*ids, 1, *ids, 2, 0, ids[0]]], ids=35, eos_id=eos_id)


def test_many_tiles_chunks_and_rounds_of_search(device, monkeypatch):
    for name, size in {"_MOST_IDS_IN_TILE": 16, "_FOLLOWERS_AT_ONCE": 8, "_SEARCH_PROBES": 2}.items():
        monkeypatch.setattr(device_trie, name, size)
    model = trained(2)
    assert_same(model, device, QUERIES[:2], eos_id=20)
    found = TensorModel(model, IDS).to(device).score(torch.tensor([[7, token] for token in range(IDS)], device=device))
    expected = expected_row(model, model.advance(model.start(), 7)[1], IDS, None)
    np.testing.assert_allclose(found[:, 1].cpu(), expected, rtol=0, atol=1e-4)


def test_reordering_padding_and_empty_batches(device):
    lm = TensorModel(trained(), IDS).to(device)
    tokens = torch.tensor([[7, 14, -100], [3, 7, 7]], device=device)
    states = lm.advance(lm.start(2), tokens[:, 0].int())
    assert torch.equal(lm.next_log_probs(states[[1, 1, 0]]), lm.next_log_probs(states)[[1, 1, 0]])
    scores = lm(tokens, torch.tensor([2, 0], device=device))
    assert scores.tolist() == [[*lm.score(tokens[:1, :2])[0].tolist(), 0], [0, 0, 0]]
    assert lm.next_log_probs(lm.advance(lm.start(0), tokens[:0, 0])).shape == (0, IDS)
    assert (lm.score(tokens[:0]).shape, lm.score(tokens[:, :0]).shape) == ((0, 3), (2, 0))


def test_as_part_of_a_network(device):
    lm = TensorModel(trained(), IDS).to(device)
    expected = lm.next_log_probs(lm.start(1))
    network = torch.nn.Sequential(lm).half()
    assert not network.state_dict()
    for same in (lm, copy.deepcopy(network)[0], pickle.load(io.BytesIO(pickle.dumps(lm)))):
        assert torch.equal(same.next_log_probs(same.start(1)), expected)


def test_mistakes(model):
    lm = TensorModel(trained(), IDS)
    states, tokens = lm.start(2), torch.tensor([1, 2])
    for call, message in [
        (lambda: TensorModel(model, 100), "model of words"),
        (lambda: TensorModel("m.tally", 100), "tg.load"),
        (lambda: TensorModel(tg.Cache(trained()), 100), "Cache"),
        (lambda: TensorModel(trained()), "ids="),
        (lambda: TensorModel(trained(), IDS, eos_id=IDS), "eos_id"),
        (lambda: lm.start(-1), "batch_size"),
        (lambda: lm.advance(states, torch.tensor([1, IDS])), "from 0 to 39, not 40"),
        (lambda: lm.advance(states, -tokens), "not -1"),
        (lambda: lm.advance(states, tokens[:, None]), r"shape \(2\), not \(2, 1\)"),
        (lambda: lm.advance(states, [1, 2]), "not a list"),
        (lambda: lm.advance(states, tokens.float()), "float32"),
        (lambda: lm.advance(states, tokens.to("meta")), "on meta"),
        (lambda: lm.next_log_probs(states[0]), "shape"),
        (lambda: lm.next_log_probs(states.int()), "start or advance"),
        (lambda: lm.next_log_probs(states + 10**6), "another model"),
        (lambda: lm.score(tokens), r"\(batch, positions\)"),
        (lambda: lm.score(tokens[None], torch.tensor([3])), "length must be from 0 to 2"),
        (lambda: lm.score(tokens[None] * IDS), "token id"),
    ]:
        with pytest.raises(tg.UsageError, match=message):
            call()


def test_the_example():
    assert doctest.testmod(tensor_model) == (0, 6)


def test_the_kernels_compile_for_a_gpu(tmp_path):
    """The interpreter accepts more than the compiler does. Compiling needs no GPU, only a description of one."""
    pytest.importorskip("triton")
    program = """if True:
        import functools, types, torch, triton, tallygram as tg
        from triton.backends.compiler import GPUTarget
        from tallygram.torch import TensorModel, tensor_model, trie_kernels

        triton.runtime.driver.set_active(types.SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        ))
        def compile_only(run, *arguments, warmup, **options):
            ptx = run(*arguments, warmup=True, **options).asm["ptx"]
            print("bar.sync" in ptx, "assertfail" in ptx)
        for kernel in (trie_kernels.write_next_log_probs, trie_kernels.find_rows):
            kernel.run = functools.partial(compile_only, kernel.run)
        tensor_model._KERNEL_DEVICES = ("cpu",)
        lm = TensorModel(tg.train([[5, 17, 5, 2]], 4, method="witten-bell"), 32000, eos_id=0)
        lm.next_log_probs(lm.advance(lm.start(2), torch.tensor([5, 17])))
    """
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["True True", "True False"], result.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="a CUDA graph needs a GPU")
def test_a_cuda_graph_captures_a_step():
    lm = TensorModel(trained(), IDS, eos_id=EOS).to("cuda")
    states, tokens = lm.start(2), torch.tensor([7, 14], device="cuda")
    lm.next_log_probs(lm.advance(states, tokens))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        log_probs = lm.next_log_probs(lm.advance(states, tokens))
    tokens.copy_(torch.tensor([3, 35]))
    graph.replay()
    assert torch.equal(log_probs, lm.next_log_probs(lm.advance(states, tokens)))
