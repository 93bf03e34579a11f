"""Sets up Triton's interpreter, in which the GPU's kernels run on the CPU, unless there is a GPU to run them on."""

import os

import pytest
import torch

from tallygram.torch import tensor_model

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when the kernels are first imported.


@pytest.fixture(params=["host", "kernels"])
def device(request, monkeypatch):
    """The device to test on: the CPU with the model's own scorer, and then a device that runs the Triton kernels."""
    if request.param == "host":
        return "cpu"
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return "cuda"
    monkeypatch.setattr(tensor_model, "_KERNEL_DEVICES", ("cpu",))
    return "cpu"
