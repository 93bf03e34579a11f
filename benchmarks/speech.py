"""Our CTC decoder beside flashlight-text's lexicon decoder and pyctcdecode, with a 4-gram on the corpus.

The folder of --speech holds labels.json; dev.npz and names.npz, with wav2vec2's log probabilities for each utterance;
dev.txt and names.txt, with what was said; and contacts.json, whose "contacts" are the names to expect.
"""

import importlib.util
import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from measure import TALLYGRAM, Bench, call, print_table, process

import tallygram as tg

_BEAMS = (10, 100, 500)
_FRAMES_A_SECOND = 50
_LM_WEIGHT, _WORD_BONUS = 2.5, 2.0  # for flashlight as for us; pyctcdecode keeps its own defaults
_FLASHLIGHT_LABELS, _FLASHLIGHT_THRESHOLD = 8, 15  # how many labels it tries in a frame, and how far below the best
_BATCH_COPIES = 5  # of dev, so that a batch is long enough to time

Decode = Callable[[np.ndarray], object]


@dataclass(frozen=True)
class Recordings:
    utterances: list[np.ndarray]
    references: list[str]

    @classmethod
    def read(cls, folder: Path, name: str) -> "Recordings":
        with np.load(folder / f"{name}.npz") as arrays:
            utterances = [arrays[key].astype(np.float32) for key in arrays.files]
        return cls(utterances, (folder / f"{name}.txt").read_text(encoding="utf-8").splitlines())

    @property
    def frames(self) -> int:
        return sum(map(len, self.utterances))


def run(bench: Bench) -> None:
    if not bench.speech:
        print("This part needs --speech.\n")
        return
    ours, theirs = bench.scratch / "speech.tally", bench.scratch / "speech.bin"
    dev = Recordings.read(bench.speech, "dev")
    if not ours.exists():
        _write_without(dev.references, bench.corpus / "train.txt", text := bench.scratch / "speech.txt")
        process(TALLYGRAM, "train", text, "-n", 4, "-o", ours)()
    if not theirs.exists():
        process(TALLYGRAM, "convert", ours, "-o", theirs)()
    model, labels = tg.load(ours), json.loads((bench.speech / "labels.json").read_bytes())
    _beside_peers(bench, model, labels, dev, theirs)
    _with_phrases(bench, tg.Decoder(model, labels), dev)
    _other_costs(bench, model, labels, dev)


def _write_without(spoken: list[str], corpus: Path, output: Path) -> None:
    """An update to one of the corpus's packages shuffles it anew, and so moves spoken sentences into training."""

    def words_of(line: str) -> tuple[str, ...]:
        return tuple(re.findall(r"[\w']+", line.lower()))

    left_out = set(map(words_of, spoken))
    with open(corpus, encoding="utf-8") as lines, open(output, "w", encoding="utf-8") as out:
        out.writelines(line for line in lines if words_of(line) not in left_out)


def _beside_peers(bench: Bench, model: tg.Model, labels: list[str], dev: Recordings, binary: Path) -> None:
    letters = {label.lower() for label in labels if len(label) == 1} - {"|"}
    words, rows = [word for word in model.vocabulary if letters.issuperset(word)], []
    flashlight = _flashlight(binary, labels, words) if importlib.util.find_spec("flashlight") else None
    has_pyctcdecode = all(map(importlib.util.find_spec, ("kenlm", "pyctcdecode")))
    pyctcdecode = _pyctcdecode(binary, labels, words) if has_pyctcdecode else None
    for beam in _BEAMS:
        decoder = tg.Decoder(model, labels, beam, _LM_WEIGHT, _WORD_BONUS)
        decoders = {"tallygram": decoder.decode} | ({"flashlight": flashlight(beam)} if flashlight else {})
        results = _measure(bench, decoder, dev, decoders)
        if pyctcdecode:  # only once, as it takes far longer than the others
            results |= _measure(bench, decoder, dev, {"pyctcdecode": partial(pyctcdecode, beam_width=beam)}, 1)
        cells = [f"{errors:.1f}%, {dev.frames / seconds / 1000:.1f}k" for errors, seconds in results.values()]
        ratios = [f"{results['flashlight'][1] / results['tallygram'][1]:.1f}x"] if flashlight else []
        rows.append([str(beam), *cells, *ratios])
    print("Word errors, and frames a second on one thread:\n")
    print_table(["Beam", *results, *(["Faster than flashlight by"] if flashlight else [])], rows)


def _with_phrases(bench: Bench, decoder: tg.Decoder, dev: Recordings) -> None:
    contacts, rows = json.loads((bench.speech / "contacts.json").read_bytes())["contacts"], []
    decoders = {"without": decoder.decode, "with": partial(decoder.decode, phrases=contacts)}
    for name, recordings in (("names", Recordings.read(bench.speech, "names")), ("dev", dev)):
        without, with_them = _measure(bench, decoder, recordings, decoders, 2 * bench.repeats + 1).values()
        rows.append([name, f"{without[0]:.1f}%", f"{with_them[0]:.1f}%", f"{with_them[1] / without[1]:.2f}x"])
    print_table(["Word errors", "No phrases", f"{len(contacts)} names as phrases", "Time"], rows)
    new_lists = (contacts[turn:] + contacts[:turn] for turn in range(1, len(contacts)))
    [new_list] = bench.medians({"": call(lambda: decoder.stream(phrases=next(new_lists)))}).values()
    print(f"Preparing a new list takes {1000 * new_list.seconds:.1f} ms.\n")


def _other_costs(bench: Bench, model: tg.Model, labels: list[str], dev: Recordings) -> None:
    decoder, batch, joined = tg.Decoder(model, labels), dev.utterances * _BATCH_COPIES, np.concatenate(dev.utterances)
    hour = np.resize(joined, (3600 * _FRAMES_A_SECOND, len(labels)))

    def stream_by_seconds() -> None:
        stream = decoder.stream()
        for start in range(0, len(hour), _FRAMES_A_SECOND):
            stream.feed(hour[start : start + _FRAMES_A_SECOND])

    works = {
        "Making a decoder from an open model": lambda: tg.Decoder(model, labels),
        f"A batch of {len(batch)} utterances on one thread": lambda: decoder.decode_batch(batch, threads=1),
        "The same on two threads": lambda: decoder.decode_batch(batch, threads=2),
        f"The 10 best of {len(dev.utterances)} utterances": lambda: [decoder.nbest(x, 10) for x in dev.utterances],
        "Six minutes in one call": lambda: decoder.decode(hour[: len(hour) // 10]),
        "An hour in one call": lambda: decoder.decode(hour),
        "An hour as a stream, a second at a time": stream_by_seconds,
    }
    costs = bench.medians({name: call(work) for name, work in works.items()})
    print_table(["At beam 100", "Time"], [[name, f"{cost.seconds:.3f} s"] for name, cost in costs.items()])


def _measure(
    bench: Bench, judge: tg.Decoder, recordings: Recordings, decoders: dict[str, Decode], repeats: int | None = None
) -> dict[str, tuple[float, float]]:
    """Each decoder's word error rate and seconds."""
    found = {}

    def decode_all(name: str) -> None:
        found[name] = list(map(decoders[name], recordings.utterances))

    costs = bench.medians({name: call(partial(decode_all, name)) for name in decoders}, repeats)
    return {name: (judge.word_error_rate(found[name], recordings.references), costs[name].seconds) for name in decoders}


def _flashlight(binary: Path, labels: list[str], words: list[str]) -> Callable[[int], Decode]:
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    columns = {label.lower(): column for column, label in enumerate(labels)}
    blank, boundary = columns["<pad>"], columns["|"]
    model, trie = KenLM(str(binary), Dictionary([*words, "<unk>"])), fl.Trie(len(labels), boundary)
    start = model.start(False)
    for number, word in enumerate(words):
        trie.insert([*map(columns.get, word), boundary], number, model.score(start, number)[1])
    trie.smear(fl.SmearingMode.MAX)

    def with_beam(beam: int) -> Decode:
        options = fl.LexiconDecoderOptions(
            beam_size=beam,
            beam_size_token=_FLASHLIGHT_LABELS,
            beam_threshold=_FLASHLIGHT_THRESHOLD,
            lm_weight=_LM_WEIGHT,
            word_score=_WORD_BONUS,
            unk_score=-np.inf,
            sil_score=0,
            log_add=False,
            criterion_type=fl.CriterionType.CTC,
        )
        decoder = fl.LexiconDecoder(options, trie, model, boundary, blank, len(words), [], False)

        def decode(frames: np.ndarray) -> str:
            decoder.decode_begin()
            decoder.decode_step(frames.ctypes.data, *frames.shape)
            decoder.decode_end()
            return " ".join(words[word] for word in decoder.get_best_hypothesis(0).words if word >= 0)

        return decode

    return with_beam


def _pyctcdecode(binary: Path, labels: list[str], words: list[str]) -> Callable[..., str]:
    logging.getLogger("pyctcdecode").setLevel(logging.ERROR)
    import pyctcdecode

    return pyctcdecode.build_ctcdecoder([label.lower() for label in labels], str(binary), words).decode
