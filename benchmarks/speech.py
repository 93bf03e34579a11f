"""Our CTC decoder beside flashlight-text's decoders and pyctcdecode, with models of words and of characters.

The folder of --speech holds labels.json; dev.npz and names.npz, with wav2vec2's log probabilities for each utterance;
dev.txt and names.txt, with what was said; and contacts.json, whose "contacts" are the names to expect and whose
"templates" are the commands that hold them.
"""

import importlib.util
import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, product
from pathlib import Path

import numpy as np
from measure import TALLYGRAM, Bench, call, print_table, process

import tallygram as tg
from tallygram.decoding.word_errors import word_errors

_BEAMS = (10, 100, 500)
_FRAMES_A_SECOND = 50
_LM_WEIGHT, _WORD_BONUS = 2.5, 2.0  # for flashlight as for us; pyctcdecode keeps its own defaults
_FLASHLIGHT_LABELS, _FLASHLIGHT_THRESHOLD = 8, 15  # how many labels it tries in a frame, and how far below the best
_CHARACTER_ORDER = 6
_CHARACTER_LINES = 100_000  # of the corpus, for the model of characters
_MANY_NAMES = 10_000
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
    if not (text := bench.scratch / "speech.txt").exists():
        _write_without(dev.references, bench.corpus / "train.txt", text)
    if not ours.exists():
        process(TALLYGRAM, "train", text, "-n", 4, "-o", ours)()
    if not theirs.exists():
        process(TALLYGRAM, "convert", ours, "-o", theirs)()
    with open(text, encoding="utf-8") as file:
        lines = list(islice(file, _CHARACTER_LINES))
    characters = tg.train(lines, _CHARACTER_ORDER, tokenize="chars", lowercase=True)
    model, labels = tg.load(ours), json.loads((bench.speech / "labels.json").read_bytes())
    _beside_peers(bench, model, labels, dev, theirs)
    _with_characters(bench, characters, labels, dev)
    _confidence({"Words": model, "Characters": characters}, labels, dev)
    _with_phrases(bench, tg.Decoder(model, labels), dev)
    _with_slots(bench, {"The 4-gram": model, "Characters": characters, "None": None}, labels, dev)
    _off_its_domain(bench, model, labels, dev)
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


def _with_characters(bench: Bench, model: tg.Model, labels: list[str], dev: Recordings) -> None:
    """Flashlight's lexicon-free decoder has no bonus for a word, so both are also compared with none."""
    has_flashlight, rows = importlib.util.find_spec("flashlight"), []
    model.save(binary := bench.scratch / "characters.bin")
    for beam in _BEAMS:
        decoder = tg.Decoder(model, labels, beam, _LM_WEIGHT, _WORD_BONUS)
        no_bonus = tg.Decoder(model, labels, beam, _LM_WEIGHT, word_bonus=0)
        decoders: dict[str, Decode] = {"tallygram": decoder.decode, "With no word bonus": no_bonus.decode}
        if has_flashlight:
            decoders["flashlight"] = _flashlight_lexicon_free(binary, labels, beam)
        results = _measure(bench, decoder, dev, decoders)
        cells = [f"{errors:.1f}%, {dev.frames / seconds / 1000:.1f}k" for errors, seconds in results.values()]
        ratios = [f"{results['flashlight'][1] / results['tallygram'][1]:.1f}x"] if has_flashlight else []
        rows.append([str(beam), *cells, *ratios])
    print(f"The same with a {_CHARACTER_ORDER}-gram of characters:\n")
    print_table(["Beam", *results, *(["Faster than flashlight by"] if has_flashlight else [])], rows)


def _confidence(models: dict[str, tg.Model], labels: list[str], dev: Recordings) -> None:
    """The AUC is the chance that a right word has a higher confidence than a wrong one, with ties counting half."""
    rows = []
    for (name, model), beam in product(models.items(), _BEAMS):
        transcripts = tg.Decoder(model, labels, beam).decode_batch(dev.utterances)
        confidence = np.array([word.confidence for each in transcripts for word in each.words])
        is_right = np.concatenate(list(map(_are_right, transcripts, dev.references)))
        auc = (np.sign(confidence[is_right][:, None] - confidence[~is_right]).mean() + 1) / 2
        bands = np.digitize(confidence, [0.5, 0.9])
        right = [f"{is_right[bands == band].mean():.0%} of {np.count_nonzero(bands == band)}" for band in range(3)]
        rows.append([name, str(beam), f"{auc:.3f}", *right])
    print_table(["Confidence", "Beam", "AUC", "Right, under 0.5", "0.5 to 0.9", "0.9 and over"], rows)


def _are_right(transcript: tg.Transcript, reference: str) -> np.ndarray:
    """Which words match the reference, in an alignment with the fewest word errors."""
    found, wanted = transcript.text.lower().split(), reference.lower().split()
    is_right = np.zeros(len(found), bool)
    while found and wanted:
        errors = word_errors(found, wanted)
        if word_errors(found[:-1], wanted[:-1]) + (found[-1] != wanted[-1]) == errors:
            is_right[len(found) - 1] = found[-1] == wanted[-1]
            found, wanted = found[:-1], wanted[:-1]
        elif word_errors(found[:-1], wanted) + 1 == errors:
            found = found[:-1]
        else:
            wanted = wanted[:-1]
    return is_right


def _with_slots(bench: Bench, models: dict[str, tg.Model | None], labels: list[str], dev: Recordings) -> None:
    listed, names = json.loads((bench.speech / "contacts.json").read_bytes()), Recordings.read(bench.speech, "names")
    contacts, templates = listed["contacts"], [each.format("{name}") for each in listed["templates"]]
    random = np.random.default_rng(0)
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (_MANY_NAMES - len(contacts), 2, 7))
    many = contacts + [" ".join(map("".join, name)) for name in letters]
    calls = [{}, {"phrases": contacts}, *({"phrases": templates, "slots": {"name": each}} for each in (contacts, many))]
    rows = []
    for (name, model), phrase_weight in product(models.items(), (0.1, 0.5)):
        decoder = tg.Decoder(model, labels, phrase_weight=phrase_weight)
        found = [decoder.decode_batch(names.utterances, **options) for options in calls]
        new_slots = iter([{"name": many[turn:] + many[:turn]} for turn in range(1, bench.repeats + 1)])
        job = call(lambda decoder=decoder, slots=new_slots: decoder.stream(phrases=templates, slots=next(slots)))
        rates = [f"{decoder.word_error_rate(each, names.references):.1f}%" for each in found]
        others = [decoder.decode_batch(dev.utterances, **options) for options in (calls[0], calls[2])]
        harm = " to ".join(f"{decoder.word_error_rate(each, dev.references):.1f}%" for each in others)
        rows.append([f"{name}, {phrase_weight}", *rates, f"{bench.medians({'': job})[''].seconds:.2f} s", harm])
    headings = ["No phrases", "The names", "Templates, with the names as slots", f"With {_MANY_NAMES:,} names"]
    print_table(
        ["Model, phrase_weight", *headings, "Preparing those", "Other speech, without and with the templates"], rows
    )


def _off_its_domain(bench: Bench, general: tg.Model, labels: list[str], dev: Recordings) -> None:
    """A model of the commands' templates, on the commands and on sentences of another kind."""
    listed, names = json.loads((bench.speech / "contacts.json").read_bytes()), Recordings.read(bench.speech, "names")
    commands = [template.format(name) for template in listed["templates"] for name in listed["contacts"]]
    small = tg.train(commands, 3, "witten-bell")
    models = {"None": None, "Small": small, "General": general, "Mixture": tg.Mixture([general, small], [0.5, 0.5])}
    rows = []
    for name, model in models.items():
        decoder = tg.Decoder(model, labels)
        rates = [
            decoder.word_error_rate(decoder.decode_batch(each.utterances), each.references) for each in (names, dev)
        ]
        rows.append([name, *(f"{rate:.1f}%" for rate in rates)])
    print_table(["Model", "The small model's commands", "Other speech"], rows)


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


def _flashlight_lexicon_free(binary: Path, labels: list[str], beam: int) -> Decode:
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    blank, boundary = labels.index("<pad>"), labels.index("|")
    tokens = ["▁" if label == "|" else label.lower() for label in labels]
    letters = [" " if label == "|" else label if len(label) == 1 else "" for label in labels]
    options = fl.LexiconFreeDecoderOptions(
        beam_size=beam,
        beam_size_token=_FLASHLIGHT_LABELS,
        beam_threshold=_FLASHLIGHT_THRESHOLD,
        lm_weight=_LM_WEIGHT,
        sil_score=0,
        log_add=False,
        criterion_type=fl.CriterionType.CTC,
    )
    decoder = fl.LexiconFreeDecoder(options, KenLM(str(binary), Dictionary(tokens)), boundary, blank, [])

    def decode(frames: np.ndarray) -> str:
        decoder.decode_begin()
        decoder.decode_step(frames.ctypes.data, *frames.shape)
        decoder.decode_end()
        return "".join(letters[column] for column, _ in groupby(decoder.get_best_hypothesis(0).tokens))

    return decode


def _pyctcdecode(binary: Path, labels: list[str], words: list[str]) -> Callable[..., str]:
    logging.getLogger("pyctcdecode").setLevel(logging.ERROR)
    import pyctcdecode

    return pyctcdecode.build_ctcdecoder([label.lower() for label in labels], str(binary), words).decode
