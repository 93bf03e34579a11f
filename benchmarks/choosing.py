"""`best_path` beside a plain Python search, `fill`, and the spelling example beside symspellpy, on WikiText-2.

The times are the CPU time of one thread, except for the batch, which is timed by the clock.
"""

import gzip
import runpy
import statistics
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path

from measure import Bench, call, print_table
from symspellpy import SymSpell, Verbosity

import tallygram as tg

_SPELLING = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "spelling.py"))
_TIMED_LINES = 100
_LENGTHS = (10_000, 100_000, 1_000_000)
_BLANKS = 200
_cpu = partial(call, clock=time.process_time)

Places = list[dict[str, float]]


def run(bench: Bench) -> None:
    if not bench.wikitext:
        print("The part `choosing` needs --wikitext.\n")
        return
    train, test = (_sentences(bench.wikitext / f"{name}.txt.gz") for name in ("train", "test"))
    model = tg.train(train, 3)
    corrector = _SPELLING["Corrector"](model.vocabulary)
    typed = _SPELLING["with_typos"](test)
    many = [list(map(corrector.candidates, words)) for words in typed[:_TIMED_LINES]]
    _speed(bench, model, many)
    _batch(bench, model, many * 5)
    _lengths(bench, model, many)
    _blanks(model, test)
    _spelling(partial(corrector.correct, model), train, typed, test)


def _sentences(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [line.split() for line in file]


def plain_search(model: tg.Model, places: Places) -> tuple[float, list[str]]:
    """Return the best score and path, by the Viterbi search that a user would write over `advance`."""
    hypotheses: dict[tg.State, tuple] = {model.start(): (0.0, None)}
    for place in places:
        reached: dict[tg.State, tuple] = {}
        for state, (score, trail) in hypotheses.items():
            for word, own_score in place.items():
                log_prob, after = model.advance(state, word)
                total = score + log_prob + own_score
                if after not in reached or total > reached[after][0]:
                    reached[after] = (total, (word, trail))
        hypotheses = reached
    ends = [(score + model.advance(state, "</s>")[0], trail) for state, (score, trail) in hypotheses.items()]
    best_score, trail = max(ends, key=lambda each: each[0])
    words = []
    while trail:
        word, trail = trail
        words.append(word)
    return best_score, words[::-1]


def _speed(bench: Bench, model: tg.Model, many: list[Places]) -> None:
    """Time each search on the spelling corrector's candidates, and check its choices against the plain search."""
    searches: dict[str, Callable[[Places], list[str]]] = {
        "Plain Python over `advance`": lambda places: plain_search(model, places)[1],
        "`best_path`": lambda places: model.best_path(places).choices,
        "`best_path`, `beam=10`": lambda places: model.best_path(places, beam=10).choices,
        "`best_path`, `posteriors=True`": lambda places: model.best_path(places, posteriors=True).choices,
        "`best_paths`, `n=10`": lambda places: model.best_paths(places, 10)[0].choices,
    }
    found: dict[str, list[list[str]]] = {}

    def search_all(name: str) -> None:
        found[name] = list(map(searches[name], many))

    costs = bench.medians({name: _cpu(partial(search_all, name)) for name in searches})
    plain = next(iter(searches))
    places = sum(map(len, many))
    rows = [
        [
            name,
            f"{places / cost.seconds:,.0f}",
            f"{costs[plain].seconds / cost.seconds:.1f}x",
            f"{_SPELLING['accuracy'](found[name], found[plain]):.2%}",
        ]
        for name, cost in costs.items()
    ]
    candidates = sum(map(len, chain(*many))) / places
    print_table([f"{candidates:.1f} candidates a place", "Places a second", "Speed", "Same choices"], rows)


def _batch(bench: Bench, model: tg.Model, many: list[Places]) -> None:
    thread_counts = {"One thread": 1, "All cores": None}
    jobs = {name: call(partial(model.best_path_batch, many, threads=count)) for name, count in thread_counts.items()}
    rows = [[name, f"{sum(map(len, many)) / cost.seconds:,.0f}"] for name, cost in bench.medians(jobs).items()]
    print_table(["`best_path_batch`", "Places a second"], rows)


def _lengths(bench: Bench, model: tg.Model, many: list[Places]) -> None:
    """Time single inputs of growing length, made by repeating the same places."""
    inputs = {length: list(islice(cycle(chain(*many)), length)) for length in _LENGTHS}
    costs = bench.medians({str(n): _cpu(partial(model.best_path, places)) for n, places in inputs.items()}, repeats=1)
    rows = [[f"{n:,}", f"{costs[str(n)].seconds:.2f} s", f"{1e6 * costs[str(n)].seconds / n:.1f} µs"] for n in inputs]
    print_table(["Places in one input", "Time", "For each place"], rows)


def _blanks(model: tg.Model, test: list[list[str]]) -> None:
    """Blank out the eighth word of some lines, and time `fill` on the first 15 words."""
    lines = [words[:15] for words in test if len(words) >= 15 and words[7] != "<unk>"][:_BLANKS]
    texts = [" ".join([*words[:7], "___", *words[8:]]) for words in lines]
    right = sum(model.fill(text, 1, eos=False)[0][0] == words[7] for text, words in zip(texts, lines, strict=True))
    from_left = sum(model.predict(words[:7], 1, bos=True, end=False)[0][0] == words[7] for words in lines)
    times = [1000 * _cpu(partial(model.fill, text, eos=False))().seconds for text in texts]
    print_table(
        [f"`fill` with {len(model.vocabulary):,} words, {len(texts)} blanks", "Result"],
        [
            ["Time: median and slowest", f"{statistics.median(times):.1f} ms and {max(times):.1f} ms"],
            ["First word right: `predict` and `fill`", f"{from_left / len(lines):.1%} and {right / len(lines):.1%}"],
        ],
    )


def _spelling(correct: Callable, train: list[list[str]], typed: list[list[str]], right: list[list[str]]) -> None:
    """Count wrong words. symspellpy gets the same words with their counts, and the same limit of one edit."""
    peer = SymSpell(max_dictionary_edit_distance=1)
    for word, count in Counter(filter(str.isalpha, chain(*train))).items():
        peer.create_dictionary_entry(word, count)

    def looked_up(word: str) -> str:
        return peer.lookup(word, Verbosity.TOP, include_unknown=True)[0].term if word.isalpha() else word

    results = {
        "As typed": typed,
        "symspellpy's `lookup`": [list(map(looked_up, words)) for words in typed],
        "examples/spelling.py": correct(typed),
    }
    errors = {name: 1 - _SPELLING["accuracy"](words, right) for name, words in results.items()}
    of_peer = errors["symspellpy's `lookup`"]
    rows = [[name, f"{rate:.2%}", f"{rate / of_peer:.0%}"] for name, rate in errors.items()]
    print_table([f"Spelling, {sum(map(len, right)):,} tokens", "Wrong words", "Of symspellpy's errors"], rows)
