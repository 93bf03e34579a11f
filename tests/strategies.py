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
