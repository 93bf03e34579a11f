"""Hypothesis strategies that generate corpora, queries and ARPA files."""

import random

from hypothesis import strategies as st

# Words of every length that the hash table treats differently, some alike in all but their last byte.
WORDS = [
    "a",
    "b",
    "c",
    "<unk>",
    "!",
    "é\0",
    "eightbyt",
    "eightbytes1",
    "eightbytes12",
    "eightbytes13",
    "x" * 300,
]

sentences = st.lists(st.sampled_from(WORDS[:3]) | st.sampled_from(WORDS), max_size=9)
corpora = st.lists(sentences, min_size=1, max_size=14).filter(any)
queries = st.lists(st.lists(st.sampled_from([*WORDS[:4], "unseen"]), max_size=8), min_size=1, max_size=4)
orders = st.integers(1, 8)
block_rows = st.sampled_from([1, 3, 16, 1000])


@st.composite
def arpa_files(draw):
    """Generate an untidy ARPA file, and return its text, its rows and its order.

    The rows are unsorted, and prefixes, suffixes and whole orders may be missing.
    """
    seed, order = draw(st.integers(0, 10**6)), draw(st.integers(1, 5))
    generator = random.Random(seed)
    ngrams = {(word,) for word in ["a", "b", "c", "<s>", "</s>", "<unk>"]}
    for length in generator.choices(range(2, order + 1), k=generator.choice([0, 2, 30])) if order > 1 else ():
        middle = generator.choices("abc", k=length - 2)
        ngrams.add((generator.choice(["<s>", *"abc"]), *middle, generator.choice(["</s>", *"abc"])))
    rows = {
        ngram: (
            round(generator.uniform(-4, -1), 3),
            generator.choice([None, -0.5, 0.125]) if len(ngram) < order else None,
        )
        for ngram in generator.sample(sorted(ngrams), len(ngrams))
    }
    text = "\\data\\\n" + "".join(f"ngram {k}={sum(len(n) == k for n in rows)}\n" for k in range(1, order + 1))
    for k in range(1, order + 1):
        text += f"\\{k}-grams:\n"
        text += "".join(f"{p} {' '.join(n)} {b or ''}\n" for n, (p, b) in rows.items() if len(n) == k)
    return text + "\\end\\\n", rows, order
