"""What is special to Hugging Face's tokenisers: Whisper's leading space, added tokens, and files from the hub."""

import json
from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import quietly

pytest.importorskip("tokenizers")

TEXT = ["a b", "b a a"]


def write_tokenizer(added):
    """Write tokenizer.json, with a byte-level BPE of two letters and these ids for added tokens. Return its bytes."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    vocab = {piece: token for token, piece in enumerate(["a", "b", "Ġ", "Ġa", "Ġb", "<unk>"])}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": token, "content": piece, **flags} for piece, token in added.items()],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": ["Ġ a", "Ġ b"], "unk_token": "<unk>"},
    }
    Path("tokenizer.json").write_text(json.dumps(settings))
    return Path("tokenizer.json").read_bytes()


@pytest.mark.parametrize("name", ["m.tally", "m.arpa"])
def test_whispers_sentences_start_with_a_space(folder, name):
    write_tokenizer({"<|startoftranscript|>": 6})
    quietly(tg.train, TEXT, 2, tokenize="tokenizer.json").save(name)
    for model in (tg.load(name), tg.load(name, tokenize="tokenizer.json")):
        assert model.tokenizer.split("a b") == model.tokenizer.split("  a b") == ["Ġa", "Ġb"]
        assert model.tokenizer.split("") == []
        assert model.score("a b") == pytest.approx(
            quietly(tg.train, [[3, 4], [4, 3, 3]], 2, tokenize=model.tokenizer).score([3, 4])
        )
        assert model.generate("a b", seed=0).startswith("a b")


def test_other_byte_level_tokenizers_get_no_space(folder):
    write_tokenizer({"<|endoftext|>": 6})
    assert tg.Tokenizer.of("tokenizer.json").split("a b") == ["a", "Ġb"]


def test_a_model_that_was_saved_without_the_space_keeps_its_rule(folder):
    without_space = tg.Tokenizer("huggingface", file_bytes=write_tokenizer({"<|startoftranscript|>": 6}))
    quietly(tg.train, TEXT, 2, tokenize=without_space).save("old.tally")
    for options in ({}, {"tokenize": "tokenizer.json"}):
        assert tg.load("old.tally", **options).tokenizer.split("a b") == ["a", "Ġb"]


def test_added_tokens_with_a_gap_in_their_ids_get_the_ids_that_the_library_gives(folder):
    write_tokenizer({"XX": 7, "YY": 12})
    model = quietly(tg.train, ["aXXbYY"], 2, tokenize="tokenizer.json")
    assert model.tokenizer.split("aXXbYY") == ["a", "XX", "b", "YY"]
    assert model.score([0, 6, 1, 7]) == model.score("aXXbYY")


@pytest.mark.parametrize("revision", ["", "@refs/pr/1", "@refs%2Fpr%2F1"])
def test_a_cached_file_of_any_name_and_revision_is_found_offline(folder, monkeypatch, revision):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "cache"))
    repository, commit = folder / "cache" / "models--owner--name", "1" * 40
    reference = repository / "refs" / ("refs/pr/1" if revision else "main")
    snapshot = repository / "snapshots" / commit
    for each in (reference.parent, snapshot):
        each.mkdir(parents=True)
    reference.write_text(commit)
    with pytest.raises(tg.InputError, match=r"cache|offline"):
        tg.Tokenizer.of(f"owner/name{revision}")
    (snapshot / "tokenizer.model").write_bytes(write_tokenizer({}))
    assert tg.Tokenizer.of(f"owner/name{revision}").split("a b") == ["a", "Ġb"]
