"""The text and speech of the Whisper benchmark: three domains from Debian 12 packages, and everyday sentences.

Each domain is split into training text and held-out sentences, which two voices of Piper speak in turns. It needs
apt-get, with its lists updated, dpkg-deb and piper-tts. The documents keep their own licences.
"""

import random
import re
from pathlib import Path

import numpy as np
import scipy.signal
from huggingface_hub import hf_hub_download
from make_corpus import package_documents

# Each domain's package, and the names of the files that hold its text.
DOMAINS = {
    "postgresql": ("postgresql-doc-15", "*.html"),
    "git": ("git-doc", "*.html"),
    "bible": ("sword-text-web", "*.?zz"),
}
SAMPLE_RATE = 16_000
_HELD_OUT_WORDS = 1500
_VOICES = ("ljspeech", "john")
_SENTENCE_END = re.compile(r"\n\s*\n|(?<=[a-z]{2}[.?!])\s+")
# A sentence that can be read aloud in only one way has no digits or symbols. It has 8 to 22 words.
_SPEAKABLE = re.compile(r"[A-Z][A-Za-z']*,?(?: [A-Za-z][A-Za-z']*,?){7,21}\.")


def split_domain(name: str) -> tuple[list[str], list[str]]:
    """Return a domain's training sentences and its held-out ones. No sentence is in both, even in another case."""
    distinct: dict[str, str] = {}
    for document in package_documents(*DOMAINS[name]):
        for passage in _SENTENCE_END.split(document):
            sentence = re.sub(r" ([,.;:?!])", r"\1", " ".join(passage.replace("’", "'").split()))
            words = re.findall(r"\w+", sentence.lower())
            if len(words) >= 3:
                distinct.setdefault(" ".join(words), sentence)
    sentences = list(distinct.values())
    random.Random(0).shuffle(sentences)
    training, held_out, n_words = [], [], 0
    for sentence in sentences:
        if n_words < _HELD_OUT_WORDS and _SPEAKABLE.fullmatch(sentence):
            held_out.append(sentence)
            n_words += len(sentence.split())
        else:
            training.append(sentence)
    return training, held_out


def everyday_sentences() -> tuple[list[str], list[str]]:
    """Return the everyday sentences to tune on, and those to report on. A language model wrote them."""
    sentences = Path(__file__).with_name("everyday.txt").read_text(encoding="utf-8").splitlines()
    return sentences[:50], sentences[50:]


def speak(sentences: list[str]) -> list[np.ndarray]:
    """Return the samples of each sentence. Piper's noise is turned off, so that every run gives the same speech."""
    import piper

    voices = []
    for name in _VOICES:
        path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
        files = [hf_hub_download("rhasspy/piper-voices", path + ending) for ending in ("", ".json")]
        voices.append(piper.PiperVoice.load(*files))
    without_noise = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    recordings = []
    for number, sentence in enumerate(sentences):
        voice = voices[number % len(voices)]
        samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence, without_noise)])
        recordings.append(scipy.signal.resample_poly(samples, SAMPLE_RATE, voice.config.sample_rate))
    return recordings
