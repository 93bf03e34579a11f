"""Small models of every kind that the search must work with."""

import io
import json
from functools import cache

import pytest

import tallygram as tg
from tests.helpers import SENTENCES, client, quietly

TEXT = [*SENTENCES, "The Cat, a dog.", "a cat sat", "the mat"]
PLAIN_KINDS = [
    "trigram",
    "unigram",
    "5-gram",
    "add-k",
    "stupid",
    "unsmoothed",
    "compact",
    "probing",
    "mixture",
    "cache",
]
SUBWORD_KINDS = ["sentencepiece", "no-dummy-prefix", "byte-level", "wordpiece", "prepending"]
KINDS = [*PLAIN_KINDS, "words", "chars", *SUBWORD_KINDS]


def subword_file(kind, path):
    """Train a tiny subword tokeniser. Three of the kinds split a word differently at the start of a text."""
    if kind in ("sentencepiece", "no-dummy-prefix", "spanning"):
        written = io.BytesIO()
        client("sentencepiece").SentencePieceTrainer.train(
            sentence_iterator=iter([*TEXT, *["q the q cat"] * 9]),
            model_writer=written,
            model_type="bpe",
            vocab_size=55,
            add_dummy_prefix=kind != "no-dummy-prefix",
            split_by_whitespace=kind != "spanning",
            minloglevel=2,
        )
        path.write_bytes(written.getvalue())
        return path
    client("tokenizers")
    mark = "Ġ" if kind == "byte-level" else "▁"
    letters = sorted(set("".join(TEXT)) - {" "})
    merges = [["t", "h"], ["th", "e"], ["a", "t"], ["c", "at"], [mark, "the"], [mark, "cat"], [mark, "a"]]
    pieces = ["[UNK]", mark, *letters, *map("".join, merges)]
    model = {"type": "BPE", "merges": merges}
    settings = {"version": "1.0", "added_tokens": [], "normalizer": None, "pre_tokenizer": None, "post_processor": None}
    if kind == "byte-level":
        level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
        settings |= {"pre_tokenizer": level, "decoder": level}
    elif kind == "prepending":
        steps = [{"type": "Prepend", "prepend": mark}, {"type": "Replace", "pattern": {"String": " "}, "content": mark}]
        settings["normalizer"] = {"type": "Sequence", "normalizers": steps}
        back = {"type": "Replace", "pattern": {"String": mark}, "content": " "}
        settings["decoder"] = {"type": "Sequence", "decoders": [back, {"type": "Fuse"}]}
    else:
        pieces = ["[UNK]", "the", "cat", "##at", *letters, *("##" + letter for letter in letters)]
        model = {"type": "WordPiece", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
        settings["pre_tokenizer"] = {"type": "Whitespace"}
        settings["decoder"] = {"type": "WordPiece", "prefix": "##", "cleanup": False}
    settings["model"] = model | {"unk_token": "[UNK]", "vocab": {piece: i for i, piece in enumerate(pieces)}}
    path.write_text(json.dumps(settings), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    """A function that returns the model of one of the KINDS."""
    folder = tmp_path_factory.mktemp("choosing")

    def train(order=3, text=TEXT, method="witten-bell", **options):
        return quietly(tg.train, text, order, method=method, **options)

    def reloaded(name, **options):
        train().save(folder / name, **options)
        return tg.load(folder / name)

    def with_memory():
        remembering = tg.Cache(train())
        remembering.observe("the zebra sat on a zebra")
        return remembering

    makers = {
        "trigram": train,
        "unigram": lambda: train(1),
        "5-gram": lambda: train(5),
        "add-k": lambda: train(method="add-k"),
        "stupid": lambda: train(method="stupid-backoff"),
        "unsmoothed": lambda: train(2, method=tg.MaximumLikelihood()),
        "compact": lambda: reloaded("compact.tally", compact=True),
        "probing": lambda: reloaded("probing.bin"),
        "mixture": lambda: tg.Mixture([train(6), train(4, ["a zebra sat", "the zebra ate"])], [0.7, 0.3]),
        "cache": with_memory,
        "words": lambda: train(tokenize="words", lowercase=True),
        "chars": lambda: train(5, tokenize="chars"),
    }

    @cache
    def make(kind):
        return makers[kind]() if kind in makers else train(4, tokenize=subword_file(kind, folder / kind))

    return make
