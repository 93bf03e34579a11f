"""The scripts in examples/ for long audio and for handwriting."""

import runpy
import string

import numpy as np
import pytest

from tests.decoding.helpers import spoken
from tests.helpers import PROJECT, SENTENCES

pytestmark = pytest.mark.kernels


def test_long_audio(decoder):
    example, text = runpy.run_path(str(PROJECT / "examples" / "long_audio.py")), " ".join(SENTENCES * 12)
    frames = spoken(text, noise=1)
    assert len(frames) > 2 * example["CHUNK_FRAMES"]

    def network(samples):
        """Each sample holds its frame's number. Like a real network, this one mishears the edges of a chunk."""
        numbers = samples[:: example["SAMPLES_A_FRAME"]]
        heard = frames[numbers]
        if numbers[0] > 0:
            heard[:20] = spoken("x")[0]
        if numbers[-1] < len(frames) - 1:
            heard[-20:] = spoken("x")[0]
        return heard

    found = example["transcribe"](np.arange(len(frames)).repeat(example["SAMPLES_A_FRAME"]), network, decoder)
    assert (found.text, found) == (text, decoder.decode(frames))


def test_handwriting(tmp_path, capsys):
    labels = ["<ctc>", "<space>", *string.ascii_letters, *",."]
    paths = [tmp_path / name for name in ("text.txt", "syms.txt", "lines.npz")]
    paths[0].write_bytes(b"Dear Sir, the ship sailed on Monday.\nThe shop is shut, and the ship sailed.\n")
    paths[1].write_bytes("".join(f"{label} {column}\n" for column, label in enumerate(labels)).encode())
    first, second = (
        spoken([letter.replace(" ", "<space>") for letter in line], labels)
        for line in ("Dear Sir, the", "shop sailed to Quito.")
    )
    second[4, labels.index("i")] = 29
    second[30, labels.index("Z")] = 30
    np.savez(paths[2], first, second)
    runpy.run_path(str(PROJECT / "examples" / "handwriting.py"))["main"](*map(str, paths))
    top, bottom = capsys.readouterr().out.splitlines()
    assert top == "Dear Sir, the"
    assert bottom in ("ship sailed to [Quito.]", "ship sailed to [Zuito.]")
