"""The corners of the `kenlm` module: a missing `<unk>`, bytes that are not UTF-8, and the order of states."""

import copy
import itertools
from pathlib import Path

import pytest

import tallygram as tg
from tallygram import kenlm as ours
from tests.helpers import messages, quietly
from tests.kenlm.test_programs import NO_UNKNOWN, TEXT


@pytest.mark.parametrize("name", ["bare.arpa", "probing", "trie"])
def test_the_module_with_no_unk_and_bytes_that_are_not_utf8(cli, kenlm, name):
    Path("bare.arpa").write_bytes(NO_UNKNOWN)
    cli("build_binary", name, "bare.arpa", name)
    with messages():
        mine, theirs = ours.Model(name), kenlm.Model("bare.arpa")
    for line in (b"caf\xe9 new a a \xff", b"caf\xe9 a", "café", b"a caf\xe9 \xfe " * 2000):
        assert list(mine.full_scores(line)) == list(theirs.full_scores(line))
        assert (mine.score(line), mine.perplexity(line)) == pytest.approx((theirs.score(line), theirs.perplexity(line)))
    assert (b"caf\xe9" in mine, b"\xff" in mine) == (True, False)
    with pytest.raises(TypeError):
        mine.score(["a"])


@pytest.mark.parametrize("name", ["m.bin", "m.arpa"])
def test_states_are_ordered_and_copied(folder, kenlm, name):
    quietly(tg.train, TEXT, 3, output=name)

    def states(module):
        model, found = module.Model(name), [module.State()]
        for word in " ".join(TEXT[:6]).split():
            model.BaseScore(found[-1], word, state := module.State())
            found.append(copy.copy(state))
            model.NullContextWrite(state)
        return found

    mine, theirs = states(ours), states(kenlm)
    for (a, b), (c, d) in zip(itertools.product(mine, mine), itertools.product(theirs, theirs), strict=True):
        assert (a == b, a < b, a <= b) == (c == d, b > a, not a > b)
        assert (a < b) + (a == b) + (a > b) == 1
        assert name == "m.arpa" or (a < b) == (c < d)
