"""Fast n-gram language models: count text, smooth the counts, and score.

>>> import tallygram as tg
>>> model = tg.train("corpus.txt", order=5)
>>> model.score("the cat sat")
"""

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use, so that a short command pays only for its own.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
