"""A model's columns in our own file, from which they are used in place."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.io.array_file import Container, crc32, damaged, write_container
from tallygram.io.kinds import MODEL_MAGIC
from tallygram.io.output import Writer
from tallygram.ngrams.compact import AnyColumns, CompactColumns
from tallygram.ngrams.index import build_indexes
from tallygram.ngrams.layout import RECORD, TOP_RECORD, WIDE_RECORD, ModelColumns, UnseenRule, rows_of
from tallygram.ngrams.trie import check_order
from tallygram.runtime.pages import transient
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary, check_unknown_spelling


def common_columns(vocabulary: Vocabulary, tokenizer: Tokenizer | None) -> dict[str, NDArray[Any]]:
    source = (
        {"vocabulary.tokenizer": np.frombuffer(tokenizer.source, np.uint8)} if tokenizer and tokenizer.source else {}
    )
    return {"vocabulary.text": vocabulary.text, "vocabulary.offsets": vocabulary.offsets, **source}


def common_settings(order: int, tokenizer: Tokenizer | None, unk: str) -> dict[str, Any]:
    return {
        "order": order,
        "tokenizer": tokenizer and {"name": tokenizer.name, "lowercase": tokenizer.lowercase},
        "unk": unk,
    }


def read_common(file: Container) -> tuple[Vocabulary, int, Tokenizer | None, str]:
    """What a model file and a counts file both have."""
    text, offsets = file.column("vocabulary.text", np.uint8), file.column("vocabulary.offsets", np.int64)
    file.verify([name for name in file.columns if name.startswith("vocabulary")])
    source = bytes(file.columns.get("vocabulary.tokenizer", b""))
    try:
        order, tokenizer, unk = (file.settings[key] for key in ("order", "tokenizer", "unk"))
        check_order(order)
        check_unknown_spelling(unk)
        return (
            Vocabulary(text, offsets),
            order,
            None if tokenizer is None else Tokenizer(**tokenizer, source=source),
            unk,
        )
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(file.name, str(error)) from None


def checked_unknown_words(number: Any) -> Any:
    if not 1 <= number < math.inf:
        raise ValueError("its number of unknown words makes no sense")
    return number


def row_columns(model: AnyColumns) -> dict[str, NDArray[Any]]:
    if isinstance(model, CompactColumns):
        return dict(model.arrays)
    rows = {f"{order}.rows": records for order, records in enumerate(model.records, 1)}
    return rows | {f"{order}.index": index for order, index in enumerate(model.indexes, 2)}


def content_hash(model: AnyColumns, file: Container | None) -> int:
    """Tells models apart by their words and rows. It is the same in every process, in memory and in a file."""
    columns = common_columns(model.vocabulary, None) | row_columns(model)
    with transient(columns.values()):
        return hash(tuple(file.checksums[name] if file else crc32(columns[name]) for name in sorted(columns)))


def write_model_file(model: AnyColumns, out: Writer) -> None:
    columns = common_columns(model.vocabulary, model.tokenizer) | row_columns(model)
    settings = common_settings(model.order, model.tokenizer, model.unk)
    settings |= {"method": model.method, "unseen": asdict(model.unseen), "quantized": model.quantized}
    settings["unknown_words"] = model.unknown_words
    if isinstance(model, CompactColumns):
        settings["compact"] = {"sizes": model.sizes, "widths": model.widths}
    write_container(out, MODEL_MAGIC, settings, columns)


def read_model_file(file: Container) -> AnyColumns:
    """Checks what is cheap to check: enough that scoring stays inside the file, whatever the rest holds."""
    vocabulary, top, tokenizer, unk = read_common(file)
    try:
        settings = {"tokenizer": tokenizer, "unk": unk, "method": file.settings["method"]}
        settings |= {"unseen": UnseenRule(**file.settings["unseen"]), "quantized": bool(file.settings["quantized"])}
        settings["unknown_words"] = checked_unknown_words(file.settings.get("unknown_words", 1))  # new in version 2
        if settings["method"] is not None and not isinstance(settings["method"]["name"], str):
            raise ValueError("its method has no name")
        if compact := file.settings.get("compact"):
            check_order(len(compact["sizes"]))
            arrays = {name: array for name, array in file.columns.items() if not name.startswith("vocabulary")}
            widths = tuple(map(tuple, compact["widths"]))
            return CompactColumns(vocabulary, **settings, sizes=tuple(compact["sizes"]), widths=widths, arrays=arrays)
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(file.name, str(error)) from None
    records = [file.column(f"{order}.rows", RECORD, WIDE_RECORD) for order in range(1, top)]
    records.append(file.column(f"{top}.rows", TOP_RECORD))
    if len(rows_of(records[0])) != len(vocabulary) or not all(map(len, records[:-1])):
        raise damaged(file.name, "its columns do not fit together")
    indexes = tuple(file.column(f"{order}.index", np.uint32) for order in range(2, top + 1))
    return ModelColumns(vocabulary, tuple(records), indexes, **settings)


def verified(model: AnyColumns, file: Container | None) -> ModelColumns:
    """Plain columns, with all of their file read and checked. Anything but a query must start here."""
    if file:
        file.verify()
    plain = model.unpacked() if isinstance(model, CompactColumns) else model
    if file and (flaw := plain.trie.flaw()):
        raise damaged(file.name, flaw)
    return plain if plain is model else replace(plain, indexes=build_indexes(plain.trie))
