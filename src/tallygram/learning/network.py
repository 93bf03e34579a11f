"""The learnt function of one order: from an n-gram's features x, three numbers

    g = W x + U relu(A x)

where x ends in a constant 1. W and U start at 0, and so does g.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.learning.features import CODE_STEP, Codes
from tallygram.learning.table import Singles

_OUTPUTS = 3
_HIDDEN = 32
_LIMIT = 15  # on each output, so that its exponential stays far from overflow
_ROWS = 4096  # as many as stay in the processor's cache, with their hidden units
_ZEROS = np.zeros(_ROWS, np.float32)  # NumPy takes the maximum with these three times as fast as with one 0


class Pass(NamedTuple):
    """What the way forward leaves for the way back."""

    inputs: Singles
    hidden: Singles
    outputs: Singles


@dataclass(frozen=True)
class Network:
    parameters: Singles  # A, W and U, end to end
    inputs: int

    @classmethod
    def new(cls, features: int, random: np.random.Generator) -> "Network":
        inputs = features + 1
        network = cls(np.zeros((_HIDDEN + _OUTPUTS) * inputs + _OUTPUTS * _HIDDEN, np.float32), inputs)
        network._split(network.parameters)[0][:_HIDDEN] = random.normal(0, inputs**-0.5, (_HIDDEN, inputs))
        return network

    def _split(self, values: Singles) -> tuple[Singles, Singles]:
        """Views of A above W, which are multiplied together, and of U."""
        size = (_HIDDEN + _OUTPUTS) * self.inputs
        return values[:size].reshape(-1, self.inputs), values[size:].reshape(_OUTPUTS, _HIDDEN)

    def _forward(self, codes: Codes) -> Pass:
        first, second = self._split(self.parameters)
        inputs = np.empty((self.inputs, codes.shape[1]), self.parameters.dtype)
        inputs[:-1], inputs[-1] = codes, 1 / CODE_STEP
        sums = (first * CODE_STEP) @ inputs
        hidden = np.maximum(sums[:_HIDDEN], _ZEROS[: codes.shape[1]], out=sums[:_HIDDEN])
        return Pass(inputs, hidden, sums[_HIDDEN:] + second @ hidden)

    def outputs(self, codes: Codes) -> Singles:
        """g, with a line for each output."""
        result = np.empty((_OUTPUTS, codes.shape[1]), self.parameters.dtype)
        for first in range(0, codes.shape[1], _ROWS):
            rows = slice(first, first + _ROWS)
            self._forward(codes[:, rows]).outputs.clip(-_LIMIT, _LIMIT, out=result[:, rows])
        return result

    def gradient(self, codes: Codes, slopes: Singles) -> Singles:
        """That of the parameters, given the `slopes` by g. Going forward again costs less than keeping the pass."""
        result, second = np.zeros_like(self.parameters), self._split(self.parameters)[1]
        by_first, by_second = self._split(result)
        for first in range(0, codes.shape[1], _ROWS):
            rows = slice(first, first + _ROWS)
            inputs, hidden, outputs = self._forward(codes[:, rows])
            by_sums = np.empty((_HIDDEN + _OUTPUTS, hidden.shape[1]), hidden.dtype)
            by_outputs = np.multiply(slopes[:, rows], np.abs(outputs) < _LIMIT, out=by_sums[_HIDDEN:])
            np.matmul(second.T, by_outputs, out=by_sums[:_HIDDEN])
            by_sums[:_HIDDEN] *= hidden > 0
            by_second += by_outputs @ hidden.T
            by_first += by_sums @ inputs.T
        by_first *= CODE_STEP
        return result
