"""The interface through which `TensorModel` does its work, and the backend that works for every model, on the CPU.

A backend takes tensors that have already been checked.
"""

import math
from typing import Protocol

import numpy as np
import torch

from tallygram.scoring.engine import Engine
from tallygram.scoring.next_word.token_id_map import TokenIdMap
from tallygram.scoring.states import advance_cells, start_cells, states_in_cells


class Backend(Protocol):
    """A way to answer a model's queries for the tensors on one device. A state is one row of a tensor."""

    device: torch.device
    start_states: torch.Tensor  # The state of the empty history, and then the state at the start of a sentence.

    def next_log_probs(self, states: torch.Tensor) -> torch.Tensor:
        """Return the log probability of every token id after each state."""

    def advance(self, states: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """Return the state that follows each state and its token."""

    def log_probs(self, states: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """Return the log probability of each token after its own state."""


class HostBackend:
    """A backend that asks the model's own scorer. Tensors on another device are copied to the CPU and back."""

    def __init__(self, engine: Engine, id_map: TokenIdMap, device: torch.device) -> None:
        self.device = device
        self._engine = engine
        self._id_map = id_map
        self.start_states = self._on_device(np.stack([start_cells(engine.scorer, bos) for bos in (False, True)]))

    def next_log_probs(self, states: torch.Tensor) -> torch.Tensor:
        log_probs = np.empty((len(states), self._id_map.size), np.float32)
        own_states = states_in_cells(self._engine.scorer, states.numpy(force=True))
        self._engine.predictor.write_log_probs(own_states, self._id_map, log_probs)
        return self._on_device(log_probs)

    def advance(self, states: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        words = self._id_map.words[tokens.numpy(force=True)]
        return self._on_device(advance_cells(self._engine.scorer, states.numpy(force=True), words)[1])

    def log_probs(self, states: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        scorer, cells, ids = self._engine.scorer, states.numpy(force=True), tokens.numpy(force=True)
        log_probs = advance_cells(scorer, cells, self._id_map.words[ids])[0] * math.log(10)
        if self._id_map.eos_id is not None:
            ends = np.flatnonzero(ids == self._id_map.eos_id)
            end_words = np.full(len(ends), scorer.vocabulary.end_id, np.int32)
            log_ends = advance_cells(scorer, cells[ends], end_words)[0] * math.log(10)
            log_probs[ends] = np.logaddexp(log_probs[ends], log_ends)
        return self._on_device(log_probs.astype(np.float32))

    def _on_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)
