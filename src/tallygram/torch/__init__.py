"""N-gram models for neural decoders in PyTorch. Logarithms here are natural, unlike those in the rest of tallygram.

`Fusion` adds a model to the `generate` of transformers. `TensorModel` is for a search of your own.
"""

from tallygram.io.extras import import_extra

import_extra("torch", "torch", "tallygram.torch")

from tallygram.torch.fusion import Fusion  # noqa: E402
from tallygram.torch.tensor_model import TensorModel  # noqa: E402

__all__ = ["Fusion", "TensorModel"]
