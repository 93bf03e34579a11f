"""Joining tokens into text as people write it."""

import unicodedata
from collections.abc import Sequence

from tallygram.text.tokenizing.tokenizer import SPACE_TOKEN, Tokenizer

_CLOSING = set(".,;:!?%…।॥،؟")
_JOINING = set("-‐/—")
_QUOTES = set("\"'`")


def detokenize(tokens: Sequence[str], tokenizer: Tokenizer) -> str:
    """Text that the tokeniser splits into these tokens again."""
    if subwords := tokenizer.subwords:
        return subwords.join(tokens)
    if tokenizer.name == "chars":
        return "".join(tokens).replace(SPACE_TOKEN, " ")
    if tokenizer.name == "whitespace":
        return " ".join(tokens)
    pieces: list[str] = []
    open_quotes: set[str] = set()
    wants_space, run = False, list[str]()  # the tokens since the last space
    for token in tokens:
        category = unicodedata.category(token[0])
        opens, closes = category in ("Ps", "Pi", "Sc"), category in ("Pe", "Pf") or token in _CLOSING
        if token in _QUOTES:
            opens, closes = token not in open_quotes, token in open_quotes
            open_quotes ^= {token}
        is_wide = unicodedata.east_asian_width(token[0]) in "WF" and not unicodedata.name(token[0], "").startswith(
            "HANGUL"
        )
        touches = not wants_space or closes or is_wide or token in _JOINING
        if not (touches and tokenizer.split("".join([*run[-2:], token])) == [*run[-2:], token]):
            pieces.append(" ")
            run = []
        pieces.append(token)
        run.append(token)
        wants_space = not (opens or is_wide or token in _JOINING)
    return "".join(pieces).strip()
