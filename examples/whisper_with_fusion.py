"""Transcribe recordings with Whisper, helped by an n-gram model of your own text.

    python whisper_with_fusion.py manual.txt talk.wav

The text has one sentence on each line, with its capitals and punctuation. A recording may have any length. This needs
tallygram[torch], transformers, soundfile and scipy.
"""

import argparse

import scipy.signal
import soundfile
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import tallygram as tg
from tallygram.torch import Fusion

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("text", help="text of the recordings' domain")
parser.add_argument("recordings", nargs="+")
parser.add_argument("--network", default="openai/whisper-tiny", help="a multilingual Whisper")
parser.add_argument("--language", default="en")
parser.add_argument("--weight", type=float, default=0.2, help="0 gives Whisper alone")
options = parser.parse_args()

processor = WhisperProcessor.from_pretrained(options.network)
whisper = WhisperForConditionalGeneration.from_pretrained(options.network)
model = tg.train(options.text, order=4, tokenize=options.network)
fusion = Fusion(model, processor.tokenizer, weight=options.weight)

whisper_rate, window = processor.feature_extractor.sampling_rate, processor.feature_extractor.n_samples
for recording in options.recordings:
    channels, rate = soundfile.read(recording, always_2d=True)
    samples = scipy.signal.resample_poly(channels.mean(axis=1), whisper_rate, rate)
    is_long = len(samples) > window  # Whisper hears 30 seconds at a time, and goes on from its last timestamp.
    inputs = processor(
        samples,
        sampling_rate=whisper_rate,
        truncation=False,
        padding="longest" if is_long else "max_length",
        return_attention_mask=True,
        return_tensors="pt",
    )
    [tokens] = whisper.generate(
        **inputs, language=options.language, num_beams=5, return_timestamps=is_long, logits_processor=[fusion]
    )
    print(processor.decode(tokens, skip_special_tokens=True).strip())
