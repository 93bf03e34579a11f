"""`TensorModel` beside NeMo's NGPU-LM on one GPU: a step in a CUDA graph, scoring, loading and memory.

It needs torch, triton and nemo-toolkit[asr]. Both read the same ARPA file in NeMo's spelling, and their scores are
compared first. Without a GPU, only that comparison runs.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import sentencepiece
import torch
from measure import print_table
from nemo.collections.asr.parts.submodules.ngram_lm import NGramGPULanguageModel

import tallygram as tg
from tallygram.torch import TensorModel

ORDER = 6
BATCH = 32
POSITIONS = 20
_STEPS_IN_GRAPH = POSITIONS  # One graph walks through the sequences, so that the steps meet states of real text.
_REPLAYS = 50


def make_model(lines: list[str], n_ids: int, folder: Path) -> sentencepiece.SentencePieceProcessor:
    """Write sp.model, with `n_ids` pieces, and a model of them as nemo.arpa. Return the tokeniser."""
    content = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=content,
        vocab_size=n_ids,
        model_type="bpe",
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    (folder / "sp.model").write_bytes(content.getvalue())
    tg.train(lines, ORDER, tokenize=folder / "sp.model", output=folder / "nemo.arpa", format="nemo")
    return sentencepiece.SentencePieceProcessor(model_proto=content.getvalue())


def loaded(load: Callable[[], torch.nn.Module], device: str) -> tuple[torch.nn.Module, float, int]:
    """Load a model onto the device. Return it, the seconds that took, and the bytes that it holds on a GPU."""
    before, start = torch.cuda.memory_allocated(), time.perf_counter()
    module = load().to(device)
    if device == "cuda":
        torch.cuda.synchronize()
    return module, time.perf_counter() - start, torch.cuda.memory_allocated() - before


def microseconds(work: Callable[[], object]) -> float:
    """Return the mean time of some work on the GPU, after running it once to warm up."""
    work()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(_REPLAYS):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / _REPLAYS * 1e6


def step_microseconds(step: Callable, states: torch.Tensor, columns: torch.Tensor) -> float:
    """Return the time of one step inside a CUDA graph. A step gives all the next scores, and then advances."""

    def walk() -> None:
        current = states
        for tokens in columns:
            _, current = step(current, tokens)

    walk()  # This compiles the kernels, which cannot happen during a capture.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        walk()
    return microseconds(graph.replay) / _STEPS_IN_GRAPH


def compare(lines: list[str], test_lines: list[str], n_ids: int, folder: Path, device: str) -> None:
    """Check that both give the same scores for a model of `n_ids` ids, and on a GPU print the table of costs."""
    tokenizer, path = make_model(lines, n_ids, folder), folder / "nemo.arpa"
    sequences = [ids[:POSITIONS] for ids in tokenizer.encode(test_lines) if len(ids) >= POSITIONS]
    tokens = torch.tensor(sequences[:BATCH], device=device)
    columns = tokens.T.contiguous()
    torch.arange(9, device=device).flip(0).argsort()  # PyTorch's own start is no part of either's loading.
    theirs, their_seconds, their_bytes = loaded(lambda: NGramGPULanguageModel.from_arpa(path, n_ids), device)
    ours, our_seconds, our_bytes = loaded(
        lambda: TensorModel(tg.load(path, from_format="nemo", tokenize=folder / "sp.model")), device
    )

    def our_step(states: torch.Tensor, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return ours.next_log_probs(states), ours.advance(states, tokens)

    def their_step(states: torch.Tensor, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores, next_states = theirs.advance(states)
        return scores, next_states.gather(1, tokens[:, None])[:, 0]

    starts = ours.start(len(tokens)), theirs.get_init_states(len(tokens))
    (our_states, their_states), difference = starts, 0.0
    for column in columns:
        our_scores, our_states = our_step(our_states, column)
        their_scores, their_states = their_step(their_states, column)
        torch.testing.assert_close(our_scores, their_scores, rtol=0, atol=1e-4)
        difference = max(difference, (our_scores - their_scores).abs().max().item())
    n_ngrams = sum(ours.model.ngrams)
    print(f"{n_ids:,} ids, {n_ngrams:,} n-grams. The scores differ by at most {difference:.0e}.\n")
    if device != "cuda":
        return
    costs = {
        "A step in a CUDA graph, microseconds": (
            step_microseconds(their_step, starts[1], columns),
            step_microseconds(our_step, starts[0], columns),
        ),
        f"Scoring {len(tokens)} sequences of {POSITIONS}, microseconds": (
            microseconds(lambda: theirs.score_sentences(tokens)),
            microseconds(lambda: ours.score(tokens)),
        ),
        "From ARPA to the GPU, seconds": (their_seconds, our_seconds),
        "Bytes an n-gram": (their_bytes / n_ngrams, our_bytes / n_ngrams),
    }
    rows = [[name, f"{old:,.1f}", f"{new:,.1f}", f"{old / new:.1f}"] for name, (old, new) in costs.items()]
    print_table([torch.cuda.get_device_name(), "NGPU-LM", "TensorModel", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with train.txt and test.txt")
    parser.add_argument("--lines", type=int, default=50_000, help="how much of train.txt to use (default: 50,000)")
    parser.add_argument("--ids", type=int, nargs="+", default=[1024, 32_000], help="the sizes of the tokenisers")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    with open(options.corpus / "train.txt", encoding="utf-8") as file:
        lines = [line.strip() for line in islice(file, options.lines)]
    with open(options.corpus / "test.txt", encoding="utf-8") as file:
        test_lines = [line.strip() for line in islice(file, 1000)]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        print("There is no GPU, so only the scores are compared.\n")
    for n_ids in options.ids:
        with tempfile.TemporaryDirectory() as folder:
            compare(lines, test_lines, n_ids, Path(folder), device)


if __name__ == "__main__":
    main()
