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
from tallygram.text.tokenizing._pieces import PieceEncoder
from tallygram.text.words.vocabulary import UNKNOWN
from tallygram.text.words.word_table import LIST_LINE_END, LIST_TOKEN_END

SUBWORD_KINDS = ("sentencepiece", "huggingface")
# An unknown piece is a word of its own, and never a literal <unk>. SentencePiece gives its text, which is that word.
# Hugging Face and token ids do not, so no two such pieces can be known to be the same word. Training counts them under
# one spelling and a query looks them up under another, which makes each one in a query a word that was never seen.
UNKNOWN_PIECE_IN_TRAINING = "<unspelt-piece>"
UNKNOWN_PIECE_IN_QUERIES = "<unknown-piece>"

_SPECIAL_WORDS, _MARKERS = re.compile(r"(</?s>|<unk>)"), re.compile(r"(</?s>)")
_BYTE_VALUES = 256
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
    """`pieces` gives each id's spelling. The tokeniser's own unknown piece is spelt `<unk>` there."""

    def __init__(self, kind: str, source: bytes, adds_unknown_piece: bool, unk_is_text: bool) -> None:
        library = "sentencepiece" if kind == "sentencepiece" else "tokenizers"
        module = import_extra(library, "subwords", "this tokeniser")
        self.unknown_token = UNKNOWN  # how the tokeniser's own library spells its unknown piece
        self.drops_unknown_text = False  # whether its library leaves out the characters that it has no piece for
        self._adds_unknown_piece, self._special_words = adds_unknown_piece, _MARKERS if unk_is_text else _SPECIAL_WORDS
        self._encoding: tuple[Any, Any, int, Any]  # the library's part of a PieceEncoder's arguments
        self._encoders: dict[str, PieceEncoder] = {}
        self._characters: frozenset[str] | None = None  # those that are pieces, if unknown pieces keep their text
        self._decode: Callable[[list[str]], str]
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
        self._encoding = processor.encode, encode_all, unknown_id, spell_unknown
        self._characters, self._decode = frozenset(characters), processor.decode_pieces

    def _open_huggingface(self, module: Any, source: bytes) -> None:
        settings = json.loads(source) | {"truncation": None, "padding": None}
        model = settings["model"]
        if model.get("dropout"):  # it would split the same text differently each time
            model["dropout"] = None
        self.drops_unknown_text = _drops_unknown_text(settings)
        if self._adds_unknown_piece:
            _add_unknown_piece(settings)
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

        self.unknown_token = by_id.get(model.get("unk_id")) or model.get("unk_token") or UNKNOWN
        self._encoding = encode, lambda texts: list(map(encode, texts)), -1, None
        self._decode = lambda tokens: tokenizer.decode([self.ids[token] for token in tokens])

    def encoder(self, is_query: bool) -> PieceEncoder:
        return self.encoder_with(UNKNOWN_PIECE_IN_QUERIES if is_query else UNKNOWN_PIECE_IN_TRAINING)

    def encoder_with(self, unknown_spelling: str) -> PieceEncoder:
        """The encoder that spells the id of the unknown piece in this way."""
        if unknown_spelling not in self._encoders:
            pieces = [unknown_spelling if piece == UNKNOWN else piece for piece in self.pieces]
            self._encoders[unknown_spelling] = PieceEncoder(pieces, *self._encoding, self._special_words)
        return self._encoders[unknown_spelling]

    def could_give(self, word: str) -> bool:
        """Whether the word is a piece, or could be the text of an unknown one."""
        if word in (UNKNOWN_PIECE_IN_TRAINING, UNKNOWN_PIECE_IN_QUERIES):
            return False
        return word in self.ids or (self._characters is not None and self._characters.isdisjoint(word))

    def split(self, lines: list[str], is_query: bool) -> list[list[str]]:
        listed = self.encoder(is_query).listed(lines).split(LIST_LINE_END)[:-1]
        return [[piece.decode() for piece in line.split(LIST_TOKEN_END) if piece] for line in listed]

    def join(self, tokens: Sequence[str]) -> str:
        return self._decode(list(filter(self.could_give, tokens))).strip()


def _drops_unknown_text(settings: dict[str, Any]) -> bool:
    """Hugging Face's BPE does so if it has no unknown token, unless it has a piece for every byte."""
    model = settings["model"]
    if "merges" not in model or model.get("unk_token") or model.get("byte_fallback"):
        return False
    is_of_bytes = '"ByteLevel"' in json.dumps([settings.get("normalizer"), settings.get("pre_tokenizer")])
    return not (is_of_bytes and sum(len(piece) == 1 for piece in model["vocab"]) >= _BYTE_VALUES)


def _add_unknown_piece(settings: dict[str, Any]) -> None:
    """Its id comes after all others. The added tokens are listed too, or else the library may number them anew."""
    model = settings["model"]
    vocab = {token["content"]: token["id"] for token in settings.get("added_tokens") or ()} | model["vocab"]
    model["vocab"] = vocab | {UNKNOWN_PIECE_IN_QUERIES: max(vocab.values()) + 1}
    model["unk_token"] = UNKNOWN_PIECE_IN_QUERIES


@lru_cache(maxsize=8)
def open_subwords(kind: str, source: bytes, adds_unknown_piece: bool = False, unk_is_text: bool = False) -> Subwords:
    return Subwords(kind, source, adds_unknown_piece, unk_is_text)


def subwords_for(kind: str, source: bytes, is_from_training: bool, is_folded: bool) -> Subwords:
    """Open a tokeniser as a model uses it.

    CCNet and datatrove split a literal `<unk>` like any other text, so their models never count `<unk>`. And a model
    that we train never lets text vanish, because a sentence of which nothing is left would score best.
    """
    if is_folded:
        return open_subwords(kind, source, unk_is_text=True)
    subwords = open_subwords(kind, source)
    if is_from_training and subwords.drops_unknown_text:
        return open_subwords(kind, source, adds_unknown_piece=True)
    return subwords
