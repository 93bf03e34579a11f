"""Fast n-gram language models: count text, smooth the counts, and score.

>>> import tallygram as tg
>>> model = tg.train(["the cat sat", "the cat ran", "a dog sat"], order=2, method="witten-bell")
>>> round(model.score("the cat sat"), 2)
-1.1
"""

import lazy_loader

__version__ = "0.2.0"

# The file __init__.pyi lists the public names. Each is imported on first use, so that a command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `from tallygram import *` must not hide the built-in function of the same name.
__all__ = [name for name in __all__ if name != "filter"]
