import importlib
import os
import random
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from unittest import mock

import pytest

import tallygram as tg
from tallygram.io import files
from tallygram.ngrams.storage.store import open_store
from tallygram.runtime import arrays, parallel
from tallygram.text import blocks

PROJECT = Path(__file__).parents[1]
RELEASED_FILES = PROJECT / "tests" / "released"
SENTENCES = [
    "the cat sat on the mat",
    "the cat ate the fish",
    "the dog sat on the rug",
    "a dog chased the cat",
    "the cat slept on a mat",
]
COMMAND = [sys.executable, "-m", "tallygram"]
# Prints the score of each line under flashlight's own copy of KenLM.
FLASHLIGHT = """if True:
    import json, sys
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary
    words, lines = json.load(sys.stdin)
    peer = KenLM(sys.argv[1], Dictionary(words))
    for line in lines:
        state, total = peer.start(False), 0
        for word in line.split():
            state, score = peer.score(state, words.index(word))
            total += score
        print(total + peer.finish(state)[1])
"""


def with_first_on_path(folder):
    """The environment for a child process that imports from this folder before any other."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def quietly(function, *arguments, **options):
    """For tiny corpora, which warn that they are too small to estimate discounts from, or to know many words."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the counts of order", tg.TallygramWarning)
        warnings.filterwarnings("ignore", ".*held-out text are unknown", tg.TallygramWarning)
        return function(*arguments, **options)


@contextmanager
def messages():
    """Collects the text of each warning."""
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", tg.TallygramWarning)
        warnings.showwarning = lambda message, *_, **__: found.append(str(message))
        yield found


def saved(model, name="model.tally", **options):
    with tempfile.TemporaryDirectory() as folder:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "KenLM reads order", tg.TallygramWarning)
            model.save(Path(folder, name), **options)
        return Path(folder, name).read_bytes()


def loaded(content, **options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(content.encode() if isinstance(content, str) else content)
        return tg.load(Path(folder, "model"), **options)


def reloaded(model, name):
    """The model as it comes back from an export, with any settings file beside it."""
    with tempfile.TemporaryDirectory() as folder:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "KenLM reads order", tg.TallygramWarning)
            model.save(Path(folder, name))
        return tg.load(Path(folder, name))


def trained(source, order=3, **options):
    """The bytes of the model file."""
    return saved(quietly(tg.train, source, order, **options))


def arpa_rows(text):
    """{n-gram: (log probability, back-off weight or None)}, in the order of a tidy file."""
    lines = (text.decode() if isinstance(text, bytes) else text).split("\n")
    fields = [line.split("\t") for line in lines if "\t" in line]
    return {tuple(row[1].split(" ")): (float(row[0]), float(row[2]) if row[2:] else None) for row in fields}


def zipf_sentences(count, words=300, seed=0):
    """Text with enough rare and frequent n-grams for closed-form discounts and for the hash index."""
    generator = random.Random(seed)
    vocabulary, weights = (
        [f"w{rank}" for rank in range(words)],
        list(accumulate(1 / (rank + 1) for rank in range(words))),
    )
    return [
        " ".join(generator.choices(vocabulary, cum_weights=weights, k=generator.randint(1, 14))) for _ in range(count)
    ]


@contextmanager
def small_blocks(rows=3, wide=False):
    """Make a tiny input take the paths of a huge one: many blocks and, if `wide`, 64-bit rows."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(parallel, "BLOCK_ROWS", rows))
        stack.enter_context(mock.patch.object(blocks, "BLOCK_SENTENCES", 2))
        stack.enter_context(mock.patch.object(files, "BLOCK_CHARACTERS", 8 * rows))
        stack.enter_context(mock.patch("tallygram.io.lines._PIECE_BYTES", 3 * rows))
        if wide:
            stack.enter_context(mock.patch.object(arrays, "NARROW_LIMIT", 5))
        yield


def run_process(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=120, **options)


def assert_scores_like(model, slow, sentences, bos=True, eos=True):
    expected = [slow.log_probs(words, bos, eos) for words in sentences]
    totals = pytest.approx([sum(each) for each in expected], rel=1e-6, abs=1e-6)
    assert [model.score(" ".join(words), bos, eos) for words in sentences] == totals
    assert [model.score(words, bos=bos, eos=eos) for words in sentences] == totals
    assert list(model.score_batch(map(" ".join, sentences), bos=bos, eos=eos)) == totals
    for words, each in zip(sentences, expected, strict=True):
        state, stepwise = model.start(bos), []
        for word in [*words, *["</s>"] * eos]:
            log_prob, state = model.advance(state, word)
            stepwise.append(log_prob)
        states = list(accumulate(words, lambda state, word: model.advance(state, word)[1], initial=model.start(bos)))
        log_probs, next_states = model.advance_batch(states, [*words, "</s>"])
        assert (log_probs.tolist()[: len(stepwise)], next_states[:-1]) == (stepwise, states[1:])
        assert stepwise == pytest.approx(each, rel=1e-6, abs=1e-6)
        assert [token.log_prob for token in model.score_tokens(words, bos, eos)] == stepwise


@contextmanager
def sharded(tokens):
    """Make any training or ARPA reading go through files, with shards or runs of so many tokens."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch("tallygram.pipeline.training._reads_into_memory", return_value=False))
        stack.enter_context(mock.patch("tallygram.pipeline.shards.sizes.SHARD_TOKENS", tokens))
        stack.enter_context(mock.patch("tallygram.pipeline.shards.spill._CHUNK_TOKENS", 3 * tokens))
        stack.enter_context(mock.patch("tallygram.pipeline.shards.words.PART_BYTES", 200 * min(tokens, 50_000) // 8))
        stack.enter_context(mock.patch("tallygram.pipeline.shards.dealing.LEAST_TASK_BYTES", 3 * tokens))
        small_store = lambda folder, **_: open_store(folder, 0, 200 * tokens)  # noqa: E731
        stack.enter_context(mock.patch("tallygram.formats.arpa.reading.open_store", small_store))
        yield


def client(name):
    """Another project's package, which CI must have."""
    return importlib.import_module(name) if "CI" in os.environ else pytest.importorskip(name)


def as_kenlm_sees(line, model):
    """KenLM gives an unknown word the whole probability of <unk>."""
    return [word if word in model.vocabulary else "<unk>" for word in line.split()]
