"""Subword tokenisers: a SentencePiece model or a Hugging Face tokenizer.json, held as the file's bytes."""

import json
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from tallygram.io import remote
from tallygram.io.extras import import_extra
from tallygram.io.files import PathName
from tallygram.runtime.errors import InputError
from tallygram.runtime.lazy import cached_property
from tallygram.text._pieces import PieceEncoder
from tallygram.text.word_table import LIST_LINE_END, LIST_TOKEN_END

SUBWORD_KINDS = ("sentencepiece", "huggingface")
# Hugging Face does not say what text an unknown piece had. In a query it must still not pass for a literal <unk>.
UNKNOWN_PIECE = "<unknown-piece>"

_FILE_NAMES = ("tokenizer.json", "tokenizer.model", "spiece.model")  # in a model's folder or repository, best first
_REPOSITORY = re.compile(r"(?:hf://)?(?P<name>\w[\w.-]*/\w[\w.-]*)(?<!\.json)(?<!\.model)(?:@(?P<revision>[\w.-]+))?")


def tokenizer_file(choice: PathName) -> PathName | None:
    """The file that a path, a URL, a model's folder or a Hugging Face repository stands for. None if it is none."""
    if os.path.exists(choice):
        return next(filter(os.path.isfile, [choice, *(os.path.join(choice, name) for name in _FILE_NAMES)]), None)
    if not (isinstance(choice, str) and (repository := _REPOSITORY.fullmatch(choice))):
        return remote.url_of(choice)
    hub = import_extra("huggingface_hub", "subwords", f"the tokeniser of {choice}")
    reason = f"it has none of {', '.join(_FILE_NAMES)}"
    for name in _FILE_NAMES:
        try:
            return str(hub.hf_hub_download(repository["name"], name, revision=repository["revision"]))
        except Exception as error:  # those of its HTTP client too, which differs between versions
            if isinstance(error, FileNotFoundError) or not isinstance(error, hub.utils.EntryNotFoundError):
                reason = remote.public_name(" ".join(str(error).split()))
                break
    raise InputError(f"{choice} is no file, nor a Hugging Face repository whose tokeniser can be fetched: {reason}")


class Subwords:
    """`pieces` gives each id's spelling. The tokeniser's own unknown piece is spelt `<unk>`."""

    def __init__(self, kind: str, source: bytes) -> None:
        library = "sentencepiece" if kind == "sentencepiece" else "tokenizers"
        module = import_extra(library, "subwords", "this tokeniser")
        self._encoder: PieceEncoder
        self._query_encoder: PieceEncoder
        self._decode: Callable[[list[int]], str]
        try:
            (self._open_sentencepiece if kind == "sentencepiece" else self._open_huggingface)(module, source)
        except Exception as error:  # neither library has an error class of its own
            raise InputError(f"the tokeniser is neither a SentencePiece model nor a tokenizer.json ({error})") from None

    @cached_property
    def ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self.pieces)}

    def _open_sentencepiece(self, module: Any, source: bytes) -> None:
        processor = module.SentencePieceProcessor(model_proto=source)
        self.pieces: list[str] = processor.id_to_piece(list(range(processor.get_piece_size())))
        self.pieces[processor.unk_id()] = "<unk>"
        unknown_id, characters = processor.unk_id(), "".join(piece for piece in self.pieces if len(piece) == 1)
        odd_ending = f"[^ {re.escape(characters)}][^ ]*"  # of a word, from a character that is no piece

        def spell_unknown(text: str, count: int) -> list[str]:
            """An unknown piece keeps its own text, which a model from another tool may have as a word.

            It is a run of characters that are no pieces, so the few words that have those nearly always show them all.
            """
            words = [text[text.rfind(" ", 0, end.start()) + 1 : end.end()] for end in re.finditer(odd_ending, text)]
            for part in (" ".join(words), text):
                spelt = zip(processor.encode(part), processor.encode(part, out_type=str), strict=True)
                if len(found := [piece for number, piece in spelt if number == unknown_id]) == count:
                    break
            return found

        encode_all = partial(processor.encode, num_threads=1)
        self._encoder = PieceEncoder(self.pieces, processor.encode, encode_all, unknown_id, spell_unknown)
        self._query_encoder = self._encoder
        self._decode = processor.decode

    def _open_huggingface(self, module: Any, source: bytes) -> None:
        settings = json.loads(source) | {"truncation": None, "padding": None}
        model = settings["model"]
        if model.get("dropout"):  # it would split the same text differently each time
            model["dropout"] = None
        tokenizer = module.Tokenizer.from_str(json.dumps(settings))
        if hasattr(tokenizer, "compile"):  # from tokenizers 1.0, only a compiled one encodes
            tokenizer = tokenizer.compile()
        vocab = model["vocab"]
        by_id = (
            {number: piece for piece, number in vocab.items()}
            if isinstance(vocab, dict)
            else dict(enumerate(row[0] for row in vocab))
        )
        by_id |= {token["id"]: token["content"] for token in settings.get("added_tokens") or ()}
        self.pieces = [
            "<unk>"
            if number == model.get("unk_id") or (piece := by_id.get(number)) in (None, "", model.get("unk_token"))
            else str(piece)
            for number in range(max(by_id) + 1)
        ]

        def encode(text: str) -> list[int]:
            return list(tokenizer.encode(text, add_special_tokens=False).ids)

        self._encoder, self._query_encoder = (
            PieceEncoder(pieces, encode, lambda texts: list(map(encode, texts)), -1, None)
            for pieces in (self.pieces, [UNKNOWN_PIECE if piece == "<unk>" else piece for piece in self.pieces])
        )
        self._decode = tokenizer.decode

    def encoder(self, is_query: bool) -> PieceEncoder:
        return self._query_encoder if is_query else self._encoder

    def split(self, lines: list[str], is_query: bool) -> list[list[str]]:
        listed = self.encoder(is_query).listed(lines).split(LIST_LINE_END)[:-1]
        return [[piece.decode() for piece in line.split(LIST_TOKEN_END) if piece] for line in listed]

    def join(self, tokens: Sequence[str]) -> str:
        return self._decode([self.ids[token] for token in tokens if token in self.ids]).strip()


@lru_cache(maxsize=8)
def open_subwords(kind: str, source: bytes) -> Subwords:
    return Subwords(kind, source)
