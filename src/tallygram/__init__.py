"""Fast n-gram language models: count text, smooth the counts, and score.

>>> import tallygram as tg
>>> model = tg.train("corpus.txt", order=5)
>>> model.score("the cat sat")
"""

from tallygram.analysis.comparison import Comparison
from tallygram.analysis.explanation import BackoffPath, Explanation
from tallygram.analysis.statistics import Statistics
from tallygram.api import compare, count, estimate, explain, load, load_counts, mix, prune, stats, train
from tallygram.counting.counts import Counts
from tallygram.errors import InputError, OutputError, TallygramError, TallygramWarning, UsageError, WorkersLostError
from tallygram.integrations.filtering import DocumentScorer
from tallygram.model._scorer import State
from tallygram.model.evaluation import Evaluation
from tallygram.model.model import Model
from tallygram.model.normalization import Check
from tallygram.model.scored import TokenScore
from tallygram.progress import show_progress
from tallygram.smoothing.absolute_discounting import AbsoluteDiscounting
from tallygram.smoothing.add_k import AddK
from tallygram.smoothing.jelinek_mercer import JelinekMercer
from tallygram.smoothing.katz import Katz
from tallygram.smoothing.kneser_ney import KneserNey
from tallygram.smoothing.maximum_likelihood import MaximumLikelihood
from tallygram.smoothing.method import Method
from tallygram.smoothing.modified_kneser_ney import ModifiedKneserNey
from tallygram.smoothing.pitman_yor import PitmanYor
from tallygram.smoothing.stupid_backoff import StupidBackoff
from tallygram.smoothing.witten_bell import WittenBell
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary

__version__ = "0.1.0"

__all__ = [
    "AbsoluteDiscounting",
    "AddK",
    "BackoffPath",
    "Check",
    "Comparison",
    "Counts",
    "DocumentScorer",
    "Evaluation",
    "Explanation",
    "InputError",
    "JelinekMercer",
    "Katz",
    "KneserNey",
    "MaximumLikelihood",
    "Method",
    "Model",
    "ModifiedKneserNey",
    "OutputError",
    "PitmanYor",
    "State",
    "Statistics",
    "StupidBackoff",
    "TallygramError",
    "TallygramWarning",
    "TokenScore",
    "Tokenizer",
    "UsageError",
    "Vocabulary",
    "WittenBell",
    "WorkersLostError",
    "compare",
    "count",
    "estimate",
    "explain",
    "load",
    "load_counts",
    "mix",
    "prune",
    "show_progress",
    "stats",
    "train",
]
