"""What a model consists of, as every format reads and writes it."""

from dataclasses import dataclass
from typing import Any

from tallygram.arrays import Logs
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, Vocabulary
from tallygram.trie.trie import Trie


@dataclass(frozen=True, eq=False)
class ModelColumns:
    """No n-gram has `<s>` after its first word, or `</s>` before its last. A probability of 0 is -inf."""

    vocabulary: Vocabulary
    trie: Trie
    log_probs: tuple[Logs, ...]
    log_backoffs: tuple[Logs, ...]  # below the top order
    tokenizer: Tokenizer | None = None  # None where the source did not say
    unk: str = UNKNOWN  # how ARPA export spells the unknown word
    method: dict[str, Any] | None = None  # its name and parameters, where known
