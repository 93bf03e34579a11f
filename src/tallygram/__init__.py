"""Fast n-gram language models: count text, smooth the counts, and score.

>>> import tallygram as tg
>>> model = tg.train("corpus.txt", order=5)
>>> model.score("the cat sat")
"""

from importlib import import_module

__version__ = "0.1.0"

# Each name is imported on first use, so that a short command pays only for what it needs. __init__.pyi lists them too.
_NAMES_BY_MODULE = {
    "analysis.comparison": ["Comparison"],
    "analysis.explanation": ["BackoffPath", "Explanation"],
    "analysis.statistics": ["Statistics"],
    "api.analyzing": ["compare", "explain", "stats"],
    "api.building": ["count", "estimate", "load_counts", "train"],
    "api.loading": ["load"],
    "api.transforming": ["mix", "prune"],
    "counting.counts": ["Counts"],
    "errors": ["InputError", "OutputError", "TallygramError", "TallygramWarning", "UsageError", "WorkersLostError"],
    "integrations.filtering": ["DocumentScorer"],
    "model._scorer": ["State"],
    "model.evaluation": ["Evaluation"],
    "model.model": ["Model"],
    "model.normalization": ["Check"],
    "model.scored": ["TokenScore"],
    "progress": ["show_progress"],
    "smoothing.absolute_discounting": ["AbsoluteDiscounting"],
    "smoothing.add_k": ["AddK"],
    "smoothing.jelinek_mercer": ["JelinekMercer"],
    "smoothing.katz": ["Katz"],
    "smoothing.kneser_ney": ["KneserNey"],
    "smoothing.maximum_likelihood": ["MaximumLikelihood"],
    "smoothing.method": ["Method"],
    "smoothing.modified_kneser_ney": ["ModifiedKneserNey"],
    "smoothing.pitman_yor": ["PitmanYor"],
    "smoothing.stupid_backoff": ["StupidBackoff"],
    "smoothing.witten_bell": ["WittenBell"],
    "text.tokenizer": ["Tokenizer"],
    "text.vocabulary": ["Vocabulary"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
