"""Fast n-gram language models: count text, smooth the counts, and score.

>>> import tallygram as tg
>>> model = tg.train("corpus.txt", order=5)
>>> model.score("the cat sat")
"""

from tallygram.api import count, estimate, load, train
from tallygram.counting.counts import Counts
from tallygram.errors import InputError, OutputError, TallygramError, TallygramWarning, UsageError
from tallygram.model._scorer import State
from tallygram.model.evaluation import Evaluation
from tallygram.model.model import Model
from tallygram.model.normalization import Check
from tallygram.model.scored import TokenScore
from tallygram.progress import show_progress
from tallygram.smoothing.method import Method
from tallygram.smoothing.modified_kneser_ney import ModifiedKneserNey
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary

__version__ = "0.1.0"

__all__ = [
    "Check",
    "Counts",
    "Evaluation",
    "InputError",
    "Method",
    "Model",
    "ModifiedKneserNey",
    "OutputError",
    "State",
    "TallygramError",
    "TallygramWarning",
    "TokenScore",
    "Tokenizer",
    "UsageError",
    "Vocabulary",
    "count",
    "estimate",
    "load",
    "show_progress",
    "train",
]
