"""Choosing a method and its parameters, and the errors for impossible choices."""

import re

import pytest

import tallygram as tg
from tests.helpers import (
    SENTENCES,
    quietly,
    saved,
)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--k 1", "modified-kneser-ney does not use --k, which is for --method add-k"),
        ("--method katz --backoff", "does not use --backoff"),
        ("--method witten-bell --discount 0.5", "does not use --discount"),
        ("--method mle --seed 0", "does not use --seed"),
        ("--method witten-bell --dev corpus.txt", "no use for --dev"),
        ("--method kneser-ney --discount 0.5 --dev corpus.txt", "no use for --dev"),
        ("--method kneser-ney --discount 1.5", "above 0 and at most 1"),
        ("--method kneser-ney --discount nan", "above 0 and at most 1"),
        ("--method kneser-ney --discount 0.5,0.6", "one for each of the 3 orders"),
        ("--discount 0.5,2.5,1", "may not exceed"),
        ("--method add-k --k 0", "above 0"),
        ("--method jelinek-mercer --weights 0.5,0.5,0.5", "sum to 1"),
        ("--method jelinek-mercer --weights 0.5,0.5", "give 3 weights"),
        ("--method jelinek-mercer --weights 0,0.5,0.5", "unigrams, must be above 0"),
        ("--method jelinek-mercer --weights=-1,1,1", "at least 0"),
        ("--method jelinek-mercer --weights a,b", "numbers with commas"),
        ("--method jelinek-mercer --weights 0.2,0.3,0.5 --history-dependent", "learnt"),
        ("--method pitman-yor --sweeps -1", "whole numbers"),
        ("--method stupid-backoff --format arpa", "cannot write ARPA"),
        ("--max-vocab 0", "--max-vocab"),
        ("--dev empty.txt", "held-out text is empty"),
    ],
)
def test_impossible_options_are_refused_before_the_corpus_is_read(cli, folder, arguments, message):
    (folder / "unread.txt").write_bytes(b"\xff")
    (folder / "empty.txt").write_text("\n")
    result = cli("train", "unread.txt", "-n", 3, "-o", "m.tally", *arguments.split())
    assert result.status == (1 if "empty" in arguments else 2)
    assert message in result.err


@pytest.mark.parametrize(
    ("arguments", "method"),
    [
        ("--discount 0.4,0.9,1.2 --strength 1", tg.ModifiedKneserNey([0.4, 0.9, 1.2], 1)),
        ("--method kneser-ney --discount 0.75 --backoff", tg.KneserNey(0.75, backoff=True)),
        ("--method absolute-discounting --discount 1.2 --singleton-discount 0.5", tg.AbsoluteDiscounting(1.2, 0.5)),
        ("--method jelinek-mercer --weights 0.2,0.3,0.5", tg.JelinekMercer([0.2, 0.3, 0.5])),
        ("--method add-k --k 0.5", tg.AddK(0.5)),
        ("--method stupid-backoff --factor 0.3", tg.StupidBackoff(0.3)),
        ("--method pitman-yor --sweeps 3 --seed 2", tg.PitmanYor(sweeps=3, seed=2)),
        ("--method katz", tg.Katz()),
    ],
)
def test_flags_set_the_parameters(cli, folder, arguments, method):
    assert cli("train", "corpus.txt", "-n", 3, "-o", "m.tally", *arguments.split()).status == 0
    assert (folder / "m.tally").read_bytes() == saved(tg.train(SENTENCES, 3, method))
    described = cli("info", "m.tally", "--check")
    assert (described.status, method.name in described.out) == (0, True)


@pytest.mark.parametrize(
    ("method", "order", "pruned_to", "listed"),
    [
        ("modified-kneser-ney", 4, 2, "1234"),
        (tg.JelinekMercer(bucket_weights=[[0.5]]), 2, 2, "2"),
        (tg.JelinekMercer(bucket_weights=[[0.5], [0.5]]), 3, 2, "23"),
    ],
)
def test_info_lists_parameters_under_their_own_orders(cli, method, order, pruned_to, listed):
    tg.prune(quietly(tg.train, SENTENCES, order, method), order=pruned_to).save("m.tally")
    assert re.findall(r", order (\S+)", cli("info", "m.tally").out) == list(listed)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("kneser_ney", "did you mean kneser-ney"),
        ("KneserNey", "did you mean kneser-ney"),
        ("ModifiedKneserNey", "did you mean modified-kneser-ney"),
        ("Lidstone", "did you mean add-k"),
        ("good-turing", "did you mean katz"),
        ("magic", "'magic'. Choose from mle"),
        (tg.KneserNey, "add the parentheses"),
    ],
)
def test_a_mistaken_method_gets_a_suggestion(method, message):
    with pytest.raises(tg.UsageError, match=message):
        tg.train(["a b"], method=method)
    with pytest.raises(tg.UsageError, match=message):
        tg.explain(["a b"], "a", method=method)
