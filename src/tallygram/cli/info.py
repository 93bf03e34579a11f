from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from tallygram.cli import options as shared
from tallygram.cli.printing import print_fields, to_json
from tallygram.runtime.errors import InputError, quoted
from tallygram.scoring.model import Model, engine_of

SUMMARY = "Describe a model, and check it on request."
EXAMPLE = "tallygram info news.tally --check"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "--check",
        action="store_true",
        help="verify the checksums, and that each history's probabilities sum to one",
    )
    shared.add_memory(parser)
    shared.add_decoding(parser, "an ARPA or KenLM input")
    shared.add_json(parser)


def run(options: Namespace) -> None:
    resources = shared.resources(options)
    model = shared.load_model(options, **resources, **shared.decoding(options))
    check = model.check(**resources) if options.check else None
    if options.json:
        print(to_json(describe(model) | ({"check": {"ok": check.ok, **asdict(check)}} if check else {})))
    else:
        fields = list(_fields(model))
        if check and not check.histories:
            fields.append(("check", "ok: the checksums match; this method's scores are not meant to sum to 1"))
        elif check and check.ok:
            fields.append(
                ("check", f"ok: {check.histories:,} histories sum to 1 within {abs(check.worst_sum - 1):.0e}")
            )
        print_fields(fields)
    if check and not check.ok:
        history = quoted(" ".join(check.worst_history)) if check.worst_history else "the empty history"
        raise InputError(
            f"{options.model} is not normalised: the probabilities after {history} sum to {check.worst_sum:.6g}"
            + ". Its values are quantised, which is the likely cause" * engine_of(model).scorer.settings.quantized
        )


def describe(model: Model) -> dict[str, Any]:
    parameters = model.method or {}
    return {
        "order": model.order,
        "ngrams": model.ngrams,
        "vocabulary": len(model.vocabulary),
        "unknown_words": model.unknown_words,
        "compact": model.compact,
        "tokenize": model.tokenizer and model.tokenizer.name,
        "lowercase": model.tokenizer and model.tokenizer.lowercase,
        "like": model.tokenizer and model.tokenizer.like,
        "method": parameters.pop("name", None),
        "parameters": parameters,
    }


def _fields(model: Model) -> Iterator[tuple[str, object]]:
    description = describe(model)
    yield "order", model.order
    for order, size in enumerate(model.ngrams, 1):
        yield f"{order}-grams", f"{size:,}"
    if model.unknown_words > 1:
        yield "<unk> stands for", f"{model.unknown_words:,.0f} words"
    if model.compact:
        yield "compact", "yes"
    yield "tokeniser", model.tokenizer or "unspecified (splits at white space)"
    yield "method", description["method"] or "unknown"
    for key, value in description["parameters"].items():
        name = key.replace("_", " ")
        if isinstance(value, (list, tuple)) and value and isinstance(value[0], (list, tuple)):
            first = 2 if key == "bucket_weights" else 1  # unigrams have no history to put in a bucket
            yield from ((f"{name}, order {order}", _numbers(row)) for order, row in enumerate(value, first))
        elif value is not None and value is not False:
            yield name, _numbers(value)


def _numbers(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return "  ".join(map(_numbers, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
