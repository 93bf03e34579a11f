"""Deciding how the models of a filter reach a cluster's workers."""

from collections.abc import Sequence
from copy import copy

from tallygram.io.files import PathName
from tallygram.io.remote import url_of
from tallygram.ngrams.layout import Layout
from tallygram.scoring.model import Model, engine_of


def models_for_workers(models: Sequence[Model], given: Sequence[Model | PathName]) -> tuple[list[Model], list[str]]:
    """Return the models in the form to pickle for workers, and the files that the workers must then be able to open.

    A model that is mapped from a local file is pickled as that file's name. Any other model is pickled whole. That
    includes a model from a URL, which is mapped from a download folder that other machines cannot see.

    Args:
        models: The open models.
        given: What the user gave for each model, such as its path or its URL.
    """
    to_send = []
    files = []
    for model, source in zip(models, given, strict=True):
        engine = engine_of(model)
        stored = engine.stored
        file = stored.file if isinstance(stored, Layout) else stored
        if not (file and file.mapped):
            to_send.append(model)
        elif isinstance(source, Model) or not url_of(source):
            to_send.append(model)
            files.append(file.mapped.path)
        else:  # Neither a verified layout nor the copy of a probing file refers to the file any more.
            to_send.append(Model(stored.verified() if isinstance(stored, Layout) else copy(stored), engine.inputs))
    return to_send, files
