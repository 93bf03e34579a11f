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
    "runtime.errors": [
        "InputError",
        "OutputError",
        "TallygramError",
        "TallygramWarning",
        "UsageError",
        "WorkersLostError",
    ],
    "filtering.scoring": ["DocumentScorer"],
    "scoring._trie_scorer": ["State"],
    "scoring.evaluation": ["Evaluation"],
    "scoring.model": ["Model"],
    "scoring.checking": ["Check"],
    "scoring.scored": ["TokenScore"],
    "runtime.progress": ["show_progress"],
    "smoothing.methods.absolute_discounting": ["AbsoluteDiscounting"],
    "smoothing.methods.add_k": ["AddK"],
    "smoothing.methods.jelinek_mercer": ["JelinekMercer"],
    "smoothing.methods.katz": ["Katz"],
    "smoothing.methods.kneser_ney": ["KneserNey"],
    "smoothing.methods.maximum_likelihood": ["MaximumLikelihood"],
    "smoothing.method": ["Method"],
    "smoothing.methods.modified_kneser_ney": ["ModifiedKneserNey"],
    "smoothing.methods.pitman_yor": ["PitmanYor"],
    "smoothing.methods.stupid_backoff": ["StupidBackoff"],
    "smoothing.methods.witten_bell": ["WittenBell"],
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
