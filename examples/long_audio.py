"""Transcribe a recording of any length with a CTC model, in chunks, and print each word's time and confidence.

    python examples/long_audio.py words.tally meeting.wav [facebook/wav2vec2-base-960h]

This needs torch, transformers, soundfile and scipy. The acoustic model hears each chunk with some audio on both sides,
whose frames are then dropped. The rest go to one stream, so no word is cut in two and the language model keeps its
history from chunk to chunk.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np

import tallygram as tg

SAMPLES_A_SECOND = 16_000
SAMPLES_A_FRAME = 320  # as in wav2vec2, HuBERT and MMS
CHUNK_FRAMES = 1000  # 20 seconds
OVERLAP_FRAMES = 100  # on each side

Network = Callable[[np.ndarray], np.ndarray]  # from samples of audio to frames of logits


def frames_in_chunks(audio: np.ndarray, network: Network) -> Iterator[np.ndarray]:
    """Yield the frames of the whole recording, one chunk at a time."""
    for start in range(0, len(audio) // SAMPLES_A_FRAME, CHUNK_FRAMES):
        first, stop = max(0, start - OVERLAP_FRAMES), start + CHUNK_FRAMES + OVERLAP_FRAMES
        frames = network(audio[first * SAMPLES_A_FRAME : stop * SAMPLES_A_FRAME])
        yield frames[start - first :][:CHUNK_FRAMES]


def transcribe(audio: np.ndarray, network: Network, decoder: tg.Decoder) -> tg.Transcript:
    """Return the transcript of a recording. Each call of `feed` also returns the text so far, for live captions."""
    stream = decoder.stream()
    for frames in frames_in_chunks(audio, network):
        stream.feed(frames)
    return stream.finish()


def main(model: str, recording: str, name: str = "facebook/wav2vec2-base-960h") -> None:
    """Load the two models and the recording, and print a line for each word."""
    import soundfile
    import torch
    from scipy.signal import resample_poly
    from transformers import AutoModelForCTC, AutoProcessor

    processor, acoustic_model = AutoProcessor.from_pretrained(name), AutoModelForCTC.from_pretrained(name)

    def network(samples: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            inputs = processor(samples, sampling_rate=SAMPLES_A_SECOND, return_tensors="pt")
            return np.asarray(acoustic_model(**inputs).logits[0])

    channels, rate = soundfile.read(recording, always_2d=True)
    audio = resample_poly(channels.mean(axis=1), SAMPLES_A_SECOND, rate)
    for word in transcribe(audio, network, tg.Decoder(model, processor.tokenizer.get_vocab())).words:
        print(f"{word.first_frame * SAMPLES_A_FRAME / SAMPLES_A_SECOND:.2f}\t{word.confidence:.2f}\t{word.text}")


if __name__ == "__main__":
    main(*sys.argv[1:])
