"""A model's columns in our own file, from which they are used in place."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.columns import ModelColumns
from tallygram.formats.container import Container, damaged, write_container
from tallygram.formats.output import Write
from tallygram.parallel import Workers
from tallygram.text.kinds import MODEL_MAGIC
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary, check_unknown_spelling
from tallygram.trie.trie import Trie, check_order


def write_model_file(model: ModelColumns, write: Write, workers: Workers) -> None:
    trie = model.trie
    columns: dict[str, NDArray[Any]] = {
        "vocabulary.text": model.vocabulary.text,
        "vocabulary.offsets": model.vocabulary.offsets,
    }
    for order in range(1, trie.order + 1):
        if order > 1:
            columns[f"{order}.word"] = trie.words[order - 1]
        columns[f"{order}.log_prob"] = model.log_probs[order - 1]
        if order < trie.order:
            columns[f"{order}.log_backoff"] = model.log_backoffs[order - 1]
            columns[f"{order}.children"] = trie.children[order - 1]
    settings = {
        "order": trie.order,
        "tokenizer": model.tokenizer and asdict(model.tokenizer),
        "unk": model.unk,
        "method": model.method,
    }
    write_container(write, MODEL_MAGIC, settings, columns, workers)


def read_model_file(file: Container, workers: Workers) -> ModelColumns:
    """Checks what is cheap to check: enough that scoring stays inside the file, whatever the rest holds."""
    text, offsets = (
        file.column("vocabulary.text", (np.uint8,)),
        file.column("vocabulary.offsets", (np.int64,)),
    )
    file.verify(workers, ["vocabulary.text", "vocabulary.offsets"])
    try:
        vocabulary = Vocabulary(text, offsets)
        top, tokenizer, unk, method = (file.settings[key] for key in ("order", "tokenizer", "unk", "method"))
        check_order(top)
        check_unknown_spelling(unk)
        tokenizer = None if tokenizer is None else Tokenizer(**tokenizer)
        if method is not None and not isinstance(method["name"], str):
            raise ValueError("its method has no name")
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(file.name, str(error)) from None

    trie = Trie.of_unigrams(len(vocabulary))
    for order in range(2, top + 1):
        children = file.column(f"{order - 1}.children", (np.int32, np.int64), trie.sizes[-1] + 1)
        trie = trie.extended(file.column(f"{order}.word", (np.int32,)), children)

    def logs(name: str, sizes: list[int]) -> tuple[NDArray[np.float32], ...]:
        return tuple(
            file.column(f"{order}.{name}", (np.float32,), size) for order, size in enumerate(sizes, 1)
        )

    log_probs, log_backoffs = logs("log_prob", trie.sizes), logs("log_backoff", trie.sizes[:-1])
    return ModelColumns(vocabulary, trie, log_probs, log_backoffs, tokenizer, unk, method)


def verify_model_file(file: Container, model: ModelColumns, workers: Workers) -> None:
    """Read all of the file. Anything but scoring must call this first."""
    file.verify(workers)
    if flaw := model.trie.flaw():
        raise damaged(file.name, flaw)
