"""The random texts and models that the tests of mixing and pruning start from."""

from hypothesis import strategies as st

import tallygram as tg
from tests.helpers import (
    loaded,
    messages,
    quietly,
)
from tests.strategies import arpa_files

texts = st.lists(st.lists(st.sampled_from(["a", "b", "c", "<unk>"]), max_size=7), min_size=1, max_size=25).filter(any)
QUERIES = ["a b c a", "c c z b", "", "b a a a a b", "d a"]


@st.composite
def models(draw):
    """Draw an arbitrary ARPA file or a trained model. With a closed vocabulary, every word may follow a history."""
    if draw(st.booleans()):
        text, _, _ = draw(arpa_files())
        with messages():
            return loaded(text.replace(" -0.5\n", " -99\n") if draw(st.booleans()) else text)
    closed, renamed = draw(st.booleans()), draw(st.sampled_from("cd"))
    corpus = [
        [renamed if word == "c" or (closed and word == "<unk>") else word for word in words] for words in draw(texts)
    ]
    method = draw(st.sampled_from(["modified-kneser-ney", "katz", "witten-bell", "add-k"]))
    return quietly(tg.train, corpus, draw(st.integers(1, 5)), method, closed_vocab=closed)
