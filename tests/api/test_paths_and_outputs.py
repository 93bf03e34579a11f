"""Every verb that takes a model takes its path, and every verb that makes a model takes `output`."""

from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import SENTENCES, quietly, saved

USES_OF_A_MODEL = {
    "surprisal": lambda model: list(tg.surprisal(model, SENTENCES)),
    "prune": lambda model: saved(tg.prune(model, order=2)),
    "mix": lambda model: saved(tg.mix([model, model], [0.3, 0.7])),
    "explain": lambda model: tg.explain(model, "sat", "the cat"),
    "Mixture": lambda model: tg.Mixture([model, model], [0.3, 0.7]).score("the dog"),
    "Cache": lambda model: tg.Cache(model).observe("the dog the dog"),
    "DocumentScorer": lambda model: tg.DocumentScorer(model, model).score(["the zebra"]).tolist(),
}
MAKERS = {
    "estimate": lambda **options: quietly(tg.estimate, tg.count("corpus.txt", 3), **options),
    "mix": lambda **options: tg.mix(["model.tally", "model.tally"], dev="corpus.txt", **options),
    "prune": lambda **options: tg.prune("model.tally", vocab="corpus.txt", **options),
}


@pytest.mark.parametrize("name", USES_OF_A_MODEL)
def test_a_path_does_for_a_model(name, model, folder):
    use = USES_OF_A_MODEL[name]
    assert use("model.tally") == use(Path("model.tally")) == use(model)
    with pytest.raises(tg.InputError, match=r"absent\.tally"):
        use("absent.tally")


@pytest.mark.parametrize("name", sorted(USES_OF_A_MODEL.keys() - {"explain"}))
def test_what_is_neither_a_model_nor_a_path_is_refused(name):
    with pytest.raises(tg.UsageError, match=f"^{name} takes a model or its path, not 5"):
        USES_OF_A_MODEL[name](5)


def test_explain_takes_the_path_of_counts(folder):
    counts = tg.count(SENTENCES, 3, output="pets.counts")
    from_file, from_memory = (tg.explain(each, "sat", "cat", method="witten-bell") for each in ("pets.counts", counts))
    assert str(from_file) == str(from_memory)


def test_a_table_of_surprisal_is_iterated_by_row(model):
    table = tg.surprisal(model, ["the cat"])
    assert [row["word"] for row in table] == table["word"] == ["the", "cat", "</s>"]
    assert (len(table), "word" in table, "cat" in table) == (3, True, False)


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("saving", [{}, {"format": "arpa"}, {"compact": True}])
def test_an_output_is_the_file_that_save_writes(name, saving, folder):
    Path("corpus.txt").write_text("\n".join(sorted(set(" ".join(SENTENCES).split()))))  # It is a vocabulary too.
    MAKERS[name](output="direct", **saving).save("later", **saving)
    assert Path("direct").read_bytes() == Path("later").read_bytes()


@pytest.mark.parametrize("name", MAKERS)
def test_a_bad_output_is_refused_before_the_work(name, folder, monkeypatch):
    def fail(*_):
        raise AssertionError("the work has started")

    monkeypatch.setattr("tallygram.api.building.model_from_counts", fail)
    monkeypatch.setattr("tallygram.api.loading.read_model", fail)
    with pytest.raises(tg.OutputError):
        MAKERS[name](output="absent/new.tally")
    with pytest.raises(tg.UsageError, match="unknown format"):
        MAKERS[name](output="new.tally", format="pdf")
    with pytest.raises(tg.UsageError, match="also an input"):
        MAKERS[name](output="corpus.txt")
    if name != "estimate":
        with pytest.raises(tg.UsageError, match="also an input"):
            MAKERS[name](output="model.tally")
