"""Word errors of whisper-tiny with and without `Fusion`, and the fraction of `generate`'s time that fusion takes.

The default weight was chosen on the sets `postgresql` and `everyday-tuning`, and the other sets were then run with it.
Everyday speech is decoded with each domain's model, to show the harm outside it.

It needs torch, transformers, piper-tts and scipy. The folder keeps the models, the encoder's outputs and the
transcripts, and a second run reuses them. Delete the files named *.heard to transcribe again.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from measure import machine, print_table
from spoken_domains import DOMAINS, SAMPLE_RATE, everyday_sentences, speak, split_domain
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.modeling_outputs import BaseModelOutput

import tallygram as tg
from tallygram.decoding.word_errors import word_errors
from tallygram.torch import Fusion
from tallygram.torch.fusion import DEFAULT_WEIGHT

NETWORK = "openai/whisper-tiny"
BEAMS = 5
SEARCH = {"num_beams": BEAMS, "language": "en", "task": "transcribe", "max_new_tokens": 100}
_BATCH = 8
_LOOP_WORDS = 5  # A transcript counts as a loop if it has over this many words more than the speech.
_TIMED_SENTENCES = 6
_LONG_SENTENCES = 50


class SharedCrossAttention(torch.nn.Module):
    """Whisper's attention to the audio, with one copy of the keys and values for all the beams of a sentence.

    transformers keeps a copy for each beam and reorders them at each step, which on a CPU takes most of the time. This
    gives the same result several times sooner. It is not used when fusion is timed.
    """

    def __init__(self, attention: torch.nn.Module) -> None:
        super().__init__()
        self.attention = attention
        self._audio: torch.Tensor | None = None

    def forward(self, hidden_states: torch.Tensor, key_value_states: torch.Tensor, **_: object) -> tuple:
        attention, n_sentences = self.attention, len(hidden_states) // BEAMS

        def by_head(values: torch.Tensor) -> torch.Tensor:
            return values.reshape(n_sentences, -1, attention.num_heads, attention.head_dim).transpose(1, 2).contiguous()

        if key_value_states is not self._audio:
            self._audio = key_value_states
            audio = key_value_states[::BEAMS]
            self._keys, self._values = by_head(attention.k_proj(audio)), by_head(attention.v_proj(audio))
        queries = by_head(attention.q_proj(hidden_states))
        mixed = torch.nn.functional.scaled_dot_product_attention(queries, self._keys, self._values)
        return attention.out_proj(mixed.transpose(1, 2).reshape(hidden_states.shape)), None


class Experiment:
    """The sets of sentences, and what is made from them, in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processor = WhisperProcessor.from_pretrained(NETWORK)
        self.network = WhisperForConditionalGeneration.from_pretrained(NETWORK)
        for layer in self.network.model.decoder.layers:
            layer.encoder_attn = SharedCrossAttention(layer.encoder_attn)

    def sentences(self, name: str) -> list[str]:
        """Return the sentences of a set. For a domain, this also writes its training text."""
        if name not in DOMAINS:
            tuning, reported = everyday_sentences()
            return tuning if name == "everyday-tuning" else reported
        if not (self.folder / f"{name}.txt").exists():
            training, held_out = split_domain(name)
            _write_lines(self.folder / f"{name}.train.txt", training)
            _write_lines(self.folder / f"{name}.txt", held_out)
        return _read_lines(self.folder / f"{name}.txt")

    def model(self, domain: str) -> tg.Model:
        """Return a 4-gram model of a domain's training text, in Whisper's tokens."""
        path = self.folder / f"{domain}.tally"
        if not path.exists():
            self.sentences(domain)
            tg.train(self.folder / f"{domain}.train.txt", 4, tokenize=NETWORK, output=path, threads=1)
        return tg.load(path)

    def features(self, samples: np.ndarray) -> torch.Tensor:
        return self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features

    def encoded(self, name: str) -> torch.Tensor:
        """Return the encoder's output for each sentence of a set."""
        path = self.folder / f"{name}.pt"
        if not path.exists():
            encoder = self.network.model.encoder
            outputs = [encoder(self.features(each)).last_hidden_state for each in speak(self.sentences(name))]
            torch.save(torch.cat(outputs), path)
        return torch.load(path, mmap=True)

    def transcripts(self, name: str, domain: str, weight: float) -> list[str]:
        """Return what Whisper hears in a set, fused with a domain's model unless the weight is 0."""
        path = self.folder / (f"{name}.{domain}.{weight}.heard" if weight else f"{name}.heard")
        if not path.exists():
            processors = [Fusion(self.model(domain), self.processor, weight)] if weight else []
            encoded, sentences = self.encoded(name), self.sentences(name)
            heard = {}
            # A batch runs until its longest sentence ends, so sentences of like lengths go together.
            for batch in torch.tensor(list(map(len, sentences))).argsort(stable=True).split(_BATCH):
                audio = BaseModelOutput(last_hidden_state=encoded[batch])
                tokens = self.network.generate(encoder_outputs=audio, logits_processor=processors, **SEARCH)
                heard |= zip(batch.tolist(), self.processor.batch_decode(tokens, skip_special_tokens=True), strict=True)
            _write_lines(path, [" ".join(heard[number].split()) for number in range(len(sentences))])
        return _read_lines(path)

    def row(self, name: str, domain: str, weight: float) -> list[str]:
        """Return one row of the table. Words are compared after Whisper's own normalisation of English."""
        tokenizer = self.processor.tokenizer
        spoken, alone, fused = (
            [tokenizer.normalize(line).split() for line in lines]
            for lines in (
                self.sentences(name),
                self.transcripts(name, domain, 0),
                self.transcripts(name, domain, weight),
            )
        )
        n_words = sum(map(len, spoken))
        before, after = (sum(map(word_errors, heard, spoken)) for heard in (alone, fused))
        loops = [
            sum(len(ours) > len(theirs) + _LOOP_WORDS for ours, theirs in zip(heard, spoken, strict=True))
            for heard in (alone, fused)
        ]
        rates = [f"{errors / n_words:.1%} ({errors})" for errors in (before, after)]
        return [
            name,
            domain,
            str(weight),
            f"{n_words:,}",
            *rates,
            f"{after / before - 1:+.0%}",
            "{} / {}".format(*loops),
        ]

    def print_long_audio(self, domain: str, weight: float) -> None:
        """Print the word errors on one recording of many sentences, which Whisper transcribes with timestamps."""
        sentences, pause = self.sentences(domain)[:_LONG_SENTENCES], np.zeros(SAMPLE_RATE // 2, np.float32)
        samples = np.concatenate([each for speech in speak(sentences) for each in (speech, pause)])
        whole = {"truncation": False, "padding": "longest", "return_attention_mask": True}
        inputs = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", **whole)
        search = SEARCH | {"max_new_tokens": 220, "return_timestamps": True}
        spoken = self.processor.tokenizer.normalize(" ".join(sentences)).split()
        print(f"{len(samples) / SAMPLE_RATE:.0f} seconds of {domain}, {len(spoken):,} words")
        for name, processors in {"alone": [], "fused": [Fusion(self.model(domain), self.processor, weight)]}.items():
            [tokens] = self.network.generate(**inputs, logits_processor=processors, **search)
            text = self.processor.decode(tokens, skip_special_tokens=True)
            _write_lines(self.folder / f"{domain}.long.{name}.heard", [text])
            errors = word_errors(self.processor.tokenizer.normalize(text).split(), spoken)
            print(f"{name}: {errors / len(spoken):.1%} ({errors})", flush=True)

    def print_time(self, domain: str) -> None:
        """Print the fraction of the CPU time of an unchanged `generate` that goes to fusion, one sentence at a time."""
        network = WhisperForConditionalGeneration.from_pretrained(NETWORK)
        fusion = Fusion(self.model(domain), self.processor)
        steps: list[float] = []

        def timed_fusion(input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            start = time.process_time()
            fused = fusion(input_ids, scores)
            steps.append(time.process_time() - start)
            return fused

        features = [self.features(samples) for samples in speak(self.sentences(domain)[:_TIMED_SENTENCES])]
        start = time.process_time()
        for each in features:
            network.generate(each, logits_processor=[timed_fusion], **SEARCH)
        total = time.process_time() - start
        print(
            f"Fusion takes {sum(steps) / total:.2%} of generate's time: {1000 * np.mean(steps):.2f} ms of the "
            f"{1000 * total / len(steps):.0f} ms of a step. Its first step takes {1000 * steps[0]:.1f} ms."
        )


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps about 1 GB of text, models and encoder outputs")
    parser.add_argument("--domains", nargs="*", choices=DOMAINS, default=["git", "bible"])
    parser.add_argument("--weights", nargs="+", type=float, default=[DEFAULT_WEIGHT])
    parser.add_argument("--time", action="store_true", help="only measure the time that fusion takes")
    parser.add_argument("--long", action="store_true", help="only transcribe a long recording of the first domain")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    experiment = Experiment(options.folder)
    print(machine(), end="\n\n", flush=True)
    if options.time:
        experiment.print_time(options.domains[0])
        return
    if options.long:
        experiment.print_long_audio(options.domains[0], options.weights[0])
        return
    rows = [
        experiment.row(name, domain, weight)
        for domain in options.domains
        for name in (domain, "everyday-tuning" if domain == "postgresql" else "everyday")
        for weight in options.weights
    ]
    print_table(
        ["Speech", "Model", "Weight", "Words", "Whisper alone", "Fused", "Change", "Loops, alone / fused"], rows
    )


if __name__ == "__main__":
    main()
