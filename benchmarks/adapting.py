"""Live mixtures and the cache, over the model that `building` left and over WikiText-2."""

import gzip
import tracemalloc
import warnings
from functools import partial

from measure import Bench, call, print_table
from querying import advance_each, score_each

import tallygram as tg

_SUGGESTIONS = 3
_TYPED_TOKENS = 20_000


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore", tg.TallygramWarning)  # the phrases are too few to estimate discounts from
    lines = (bench.corpus / "test.txt").read_text(encoding="utf-8").splitlines()
    model, phrases = (
        tg.load(bench.scratch / "ours.tally"),
        [f"call {line.split()[0]} name{n}" for n, line in enumerate(lines[:1000])],
    )

    def mixed() -> tg.Mixture:
        return tg.Mixture([model, tg.train(phrases, 3)], [0.9, 0.1])

    mixture, cache, typed = mixed(), tg.Cache(model), lines[:3000]
    tracemalloc.start()
    mixed()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sentences = [[*line.split(), "</s>"] for line in lines]
    jobs = {
        "mixing": mixed,
        "advance": partial(advance_each, model, sentences),
        "keyboard": lambda: [(cache.observe(line), cache.predict("in the", _SUGGESTIONS)) for line in typed],
    }
    for name, each in (("model", model), ("mixture", mixture), ("cache", cache)):
        jobs[f"{name} score"] = partial(score_each, each, lines)
        jobs[f"{name} evaluate"] = partial(each.evaluate, bench.corpus / "test.txt", threads=1)
    costs = bench.medians({name: call(job) for name, job in jobs.items()}, repeats=5)
    seconds = {name: cost.seconds for name, cost in costs.items()}
    advance = seconds["advance"] / sum(map(len, sentences))
    rows = [["Training on 1,000 phrases and mixing them in", f"{1000 * seconds['mixing']:.0f} ms, {peak / 1e6:.1f} MB"]]
    for name in ("mixture", "cache"):
        ratios = (seconds[f"{name} {query}"] / seconds[f"model {query}"] for query in ("score", "evaluate"))
        rows.append(
            [
                f"The {name}'s `score` and `evaluate`, over the model's time",
                " and ".join(f"{each:.2f}x" for each in ratios),
            ]
        )
    rows.append(
        ["`observe` a sentence and `predict`", f"{seconds['keyboard'] / len(typed) / advance:.0f} calls of `advance`"]
    )
    print_table(["Over the 5-gram, one thread", "Cost"], rows)
    if bench.wikitext:
        _quality(bench)


def _quality(bench: Bench) -> None:
    train, valid, test = (bench.wikitext / f"{name}.txt.gz" for name in ("train", "valid", "test"))
    model = tg.train(train, 5)
    with gzip.open(test, "rt", encoding="utf-8") as file:
        typed = [line.split() for line in file.read(5 * _TYPED_TOKENS).splitlines()[:-1] if line.strip()]
    models = {
        "The model alone": model,
        "With the cache": tg.Cache(model),
        "Tuned on `valid`": tg.Cache(model, dev=valid),
    }
    rows = [
        [name, f"{each.evaluate(test).perplexity:.1f}", f"{keystrokes_saved(each, typed):.1%}"]
        for name, each in models.items()
    ]
    print_table(["WikiText-2 5-gram", "Test perplexity", "Keystrokes saved"], rows)


def keystrokes_saved(model: tg.Model, sentences: list[list[str]]) -> float:
    """A word costs its letters and a space, or one tap as soon as it is among the suggestions. `<unk>` is left out."""
    needed = pressed = 0
    for words in sentences:
        state = model.start()
        for word in words:
            if word != "<unk>":
                offers = (model.predict(state, _SUGGESTIONS, prefix=word[:n], end=False) for n in range(len(word)))
                letters = next((n for n, offer in enumerate(offers) if word in dict(offer)), len(word))
                needed, pressed = needed + len(word) + 1, pressed + letters + 1
            state = model.advance(state, word)[1]
        if isinstance(model, tg.Cache):
            model.observe(words)
    return 1 - pressed / needed
