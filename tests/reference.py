"""Slow models made of dictionaries, written from the definitions, to compare the fast path with."""

import math
from collections import Counter, defaultdict


def ngram_counts(sentences, order):
    counts = Counter()
    for words in filter(None, sentences):
        padded = ("<s>", *words, "</s>")
        for end in range(1, len(padded) + 1):
            for length in range(1, min(order, end) + 1):
                counts[padded[end - length : end]] += 1
    return counts


class Reference:
    """Subclasses give `prob(word, history)` for known words and a history shorter than the order."""

    def log_probs(self, words, bos=True, eos=True):
        history, result = ("<s>",) * bos, []
        for word in [*words, *["</s>"] * eos]:
            word = word if word in self.words else "<unk>"
            prob = self.prob(word, history[max(0, len(history) - self.order + 1) :])
            result.append(math.log10(prob) if prob > 0 else -math.inf)
            history += (word,)
        return result


class ModifiedKneserNey(Reference):
    def __init__(self, sentences, order):
        self.order = order
        self.raw = ngram_counts(sentences, order)
        self.words = {ngram[-1] for ngram in self.raw} - {"<s>"} | {"<unk>"}
        continuations = Counter(ngram[1:] for ngram in self.raw)
        self.followers = defaultdict(dict)
        for ngram, count in self.raw.items():
            if ngram != ("<s>",):
                keeps_raw = len(ngram) == order or ngram[0] == "<s>"
                self.followers[ngram[:-1]][ngram[-1]] = count if keeps_raw else continuations[ngram]
        self.discounts = [self.closed_form(length) for length in range(order)]

    def closed_form(self, length):
        n = Counter(c for history, seen in self.followers.items() if len(history) == length for c in seen.values())
        if n[1] and n[2] and n[3]:
            y = n[1] / (n[1] + 2 * n[2])
            discounts = [1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
            if min(discounts) > 0:
                return [0, *discounts]
        return [0, 0.5, 1, 1.5]

    def prob(self, word, history):
        lower = self.prob(word, history[1:]) if history else 1 / len(self.words)
        seen = self.followers.get(history)
        if not seen:
            return lower
        discounts, count = self.discounts[len(history)], seen.get(word, 0)
        freed = sum(discounts[min(each, 3)] for each in seen.values())
        return (count - discounts[min(count, 3)] + freed * lower) / sum(seen.values())


class Arpa(Reference):
    """Plain back-off over {n-gram: (log probability, back-off weight or None)}."""

    def __init__(self, rows, order):
        self.rows, self.order = rows, order
        self.words = {ngram[0] for ngram in rows if len(ngram) == 1}

    def prob(self, word, history):
        if (*history, word) in self.rows:
            return 10 ** self.rows[*history, word][0]
        return 10 ** (self.rows.get(history, (0, 0))[1] or 0) * self.prob(word, history[1:])
