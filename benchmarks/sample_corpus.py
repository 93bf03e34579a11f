"""Write a large corpus by sampling from an interpolated model: python sample_corpus.py MODEL OUTPUT TOKENS

Repeating a text adds no n-grams, and `generate` is too slow for this, so many sentences grow side by side.
"""

import sys

import numpy as np

import tallygram as tg
from tallygram.ngrams.storage.segments import ranges
from tallygram.runtime import parallel
from tallygram.runtime.arrays import linear
from tallygram.scoring.model import engine_of

_SENTENCES, _LONGEST = 200_000, 200


class Sampler:
    """At each order, draw from what the followers keep for themselves, or else go one order down."""

    def __init__(self, model: tg.Model) -> None:
        columns, self.vocabulary = engine_of(model).layout, model.vocabulary
        self.trie = trie = columns.trie
        self.cumulative = [np.append(0, np.cumsum(linear(columns.log_probs[0])))]
        with parallel.threads(None):
            suffixes = trie.suffixes()
            for k in range(1, trie.order):
                weights = np.repeat(linear(columns.log_backoffs[k - 1]), np.diff(trie.children[k - 1]))
                own = linear(columns.log_probs[k]) - weights * linear(columns.log_probs[k - 1][suffixes[k]])
                self.cumulative.append(np.append(0, np.cumsum(np.maximum(own, 0))))

    def sentences(self, seed: int) -> np.ndarray:
        """Word ids, with </s> after each sentence."""
        trie, end_id, random = self.trie, self.vocabulary.end_id, np.random.default_rng(seed)
        text = np.full((_LONGEST + 1, _SENTENCES), -1, np.int32)
        growing = np.arange(_SENTENCES)
        rows = np.full((trie.order - 1, _SENTENCES), -1, np.int32)  # of the history, by length
        rows[0] = self.vocabulary.start_id
        for place in range(_LONGEST):
            words = self._next_words(rows, random)
            text[place, growing] = words
            rows = np.array([words, *(trie.follow(k + 2, rows[k], words) for k in range(trie.order - 2))])
            growing, rows = growing[words != end_id], np.ascontiguousarray(rows[:, words != end_id])
        text[_LONGEST, growing] = end_id
        return text.T[text.T >= 0]

    def _next_words(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        words = np.full(rows.shape[1], -1, np.int32)
        for k in reversed(range(self.trie.order)):
            cumulative, waiting = self.cumulative[k], np.flatnonzero(words < 0)
            if k:
                waiting = waiting[rows[k - 1, waiting] >= 0]
                waiting = waiting[np.argsort(rows[k - 1, waiting])]  # so that the searches stay in the cache
                starts, histories = self.trie.children[k - 1], rows[k - 1, waiting]
                points = cumulative[starts[histories]] + random.random(len(waiting))
                stays = points < cumulative[starts[histories + 1]]
                waiting, points = waiting[stays], points[stays]
            else:
                points = random.random(len(waiting)) * cumulative[-1]
            words[waiting] = self.trie.words[k][cumulative.searchsorted(points, "right") - 1]
        return words


def main(model_path: str, output: str, tokens: str) -> None:
    sampler = Sampler(tg.load(model_path))
    spellings = [b"\n" if word == "</s>" else word.encode() + b" " for word in sampler.vocabulary]
    text, lengths = np.frombuffer(b"".join(spellings), np.uint8), np.array(list(map(len, spellings)))
    starts, left = np.cumsum(lengths) - lengths, int(tokens)
    with open(output, "wb") as out, parallel.threads(None):
        for ids in parallel.stream(sampler.sentences, range(10**6)):
            ids = ids[: np.searchsorted(np.cumsum(ids != sampler.vocabulary.end_id), left) + 1]
            out.write(text[ranges(starts[ids], lengths[ids])])
            if not (left := left - np.count_nonzero(ids != sampler.vocabulary.end_id)):
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
