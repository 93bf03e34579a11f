"""The verb that groups words into classes."""

from typing import Any

import numpy as np

from tallygram.api.building import count_corpus
from tallygram.counting.counts import Counts
from tallygram.learning.clustering import SWEEPS, Neighbours, find_classes
from tallygram.runtime import parallel, progress
from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import InputError, UsageError, counted, option
from tallygram.smoothing.methods.learned import checked_classes
from tallygram.text.corpus import CorpusLike
from tallygram.text.options import TextOptions
from tallygram.text.words.vocabulary import UNKNOWN


def cluster(
    corpus: "Counts | CorpusLike",
    classes: int,
    *,
    sweeps: int = SWEEPS,
    threads: int | None = None,
    **text_options: Any,
) -> dict[str, int]:
    """Group the words that are used alike, by the exchange algorithm.

    Returns each seen word's class, by class and then by falling frequency. Classes are numbered from 0, in the order
    of their most frequent words, and none is empty. `<s>` and `</s>` have none.

    Args:
        corpus: Text, as `count` takes it, or counts of order 2 or more.
        classes: How many to make.
        sweeps: How often at most each word is moved to its best class.
        threads: How many to use for counting. The default is one for each core.
        text_options: Those of `count`, such as `lowercase`.
    """
    classes = check_clustering(classes, sweeps)
    if isinstance(corpus, Counts) and text_options:
        raise UsageError(f"these are counts already, so {option(min(text_options))} has no use")
    with parallel.threads(threads):
        counts = (corpus if isinstance(corpus, Counts) else count_corpus(corpus, 2, TextOptions(**text_options))).data
    if counts.order < 2 or not counts.columns[1].any():
        raise InputError("classes are found from pairs of words, and these counts have none; count to order 2 or more")
    neighbours = Neighbours.of(counts)
    if classes > len(ranked := neighbours.ranked):
        raise InputError(f"{counted(len(ranked), 'distinct word')} cannot fill {classes:,} classes; ask for fewer")
    with progress.stage("Finding classes", sweeps) as advance:
        found = find_classes(neighbours, classes, sweeps, advance=advance)[ranked]
    numbers = np.argsort(np.argsort(np.unique(found, return_index=True)[1]))[found]
    spellings = [counts.settings.unk if word == UNKNOWN else word for word in counts.vocabulary]
    return {spellings[ranked[k]]: int(numbers[k]) for k in np.argsort(numbers, kind="stable")}


def check_clustering(classes: int, sweeps: int) -> int:
    """All that can be refused before counting. Returns the number of classes."""
    whole_number(sweeps, option("sweeps"))
    return checked_classes(classes)
