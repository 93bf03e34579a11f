"""Slow models made of dictionaries and written from the definitions, against which the real models are tested."""

import functools
import math
from collections import Counter, defaultdict


def ngram_counts(sentences, order):
    """Count the n-grams up to this order in lists of words, with `<s>` and `</s>` added. Empty lists are skipped."""
    counts = Counter()
    for words in filter(None, sentences):
        padded = ("<s>", *words, "</s>")
        for end in range(1, len(padded) + 1):
            for length in range(1, min(order, end) + 1):
                counts[padded[end - length : end]] += 1
    return counts


class Reference:
    """A model that scores sentences.

    Subclasses define `prob(word, history)`, for a known word and a history that is shorter than the order.
    """

    unknown_words = 1

    def log_probs(self, words, bos=True, eos=True):
        """Return the log10 probability of each word of a sentence, and of its end if `eos` is set."""
        history, result = ("<s>",) * bos, []
        for word in [*words, *["</s>"] * eos]:
            shares = 1 if word in self.words else self.unknown_words
            word = word if word in self.words else "<unk>"
            prob = self.prob(word, history[max(0, len(history) - self.order + 1) :]) / shares
            result.append(math.log10(prob) if prob > 0 else -math.inf)
            history += (word,)
        return result


class Smoothed(Reference):
    """A model that is estimated from sentences, and interpolates with the lower order or backs off to it.

    Subclasses define `split(history, followers)`. It returns the probability that each follower keeps, and the
    probability that is left for the lower order.
    """

    continuation = False

    def __init__(self, sentences, order, backoff=False, closed=False, **parameters):
        self.order, self.backoff, self.closed = order, backoff, closed
        vars(self).update(parameters)
        self.raw = ngram_counts(sentences, order)
        self.words = {ngram[-1] for ngram in self.raw} - {"<s>"} | (set() if closed else {"<unk>"})
        self.unknown_words = max(1, self.raw["<unk>",])
        words_before = Counter(ngram[1:] for ngram in self.raw)
        self.followers = defaultdict(dict)
        for ngram, count in self.raw.items():
            if ngram != ("<s>",):
                keeps_raw = not self.continuation or len(ngram) == order or ngram[0] == "<s>"
                self.followers[ngram[:-1]][ngram[-1]] = count if keeps_raw else words_before[ngram]
        self.n = [Counter() for _ in range(order)]  # The counts of counts, by the length of the history.
        for history, followers in self.followers.items():
            self.n[len(history)].update(followers.values())
        self.prob = functools.cache(self.prob)
        self.shares = functools.cache(lambda history: self.split(history, self.followers[history]))

    def frequency(self, word, history):
        """Return the word's relative frequency after the history, or 0 if the history was never seen."""
        followers = self.followers.get(history, {})
        return followers.get(word, 0) / max(1, sum(followers.values()))

    def prob(self, word, history):
        if word not in self.words:
            return 0
        if not history and self.closed:
            return self.frequency(word, ())
        lower = self.prob(word, history[1:]) if history else 1 / len(self.words)
        if history not in self.followers:
            return lower
        kept, left = self.shares(history)
        if not (self.backoff and history):
            return kept.get(word, 0) + left * lower
        others = sum(self.prob(other, history[1:]) for other in self.words if not kept.get(other))
        if not others:
            return kept[word] / (1 - left)
        return kept.get(word) or left * lower / others


class MaximumLikelihood(Smoothed):
    def prob(self, word, history):
        return self.frequency(word, history)


class StupidBackoff(Smoothed):
    def prob(self, word, history):
        if frequency := self.frequency(word, history):
            return frequency
        if history:
            return 0.4 * self.prob(word, history[1:])
        return 0 if self.closed else 0.4 / sum(self.followers[()].values())


class AddK(Smoothed):
    def prob(self, word, history):
        followers = self.followers.get(history, {})
        return (
            (word in self.words)
            * (followers.get(word, 0) + self.k)
            / (sum(followers.values()) + self.k * len(self.words))
        )


class WittenBell(Smoothed):
    def split(self, history, followers):
        total = sum(followers.values()) + len(followers)
        return {word: count / total for word, count in followers.items()}, len(followers) / total


class JelinekMercer(WittenBell):
    """Jelinek-Mercer smoothing as one flat mixture of all orders, whereas the real model uses a recursion."""

    def prob(self, word, history):
        if not history:
            return super().prob(word, ())
        weights = list(self.weights[: len(history) + 1])
        if history[0] == "<s>":
            weights[-1] = sum(self.weights[len(history) :])
        terms = [(weights[0], self.prob(word, ()))]
        for length in range(1, len(history) + 1):
            if history[-length:] in self.followers:
                terms.append((weights[length], self.frequency(word, history[-length:])))
        return sum(weight * term for weight, term in terms) / sum(weight for weight, _ in terms)


class BucketedJelinekMercer(WittenBell):
    """Jelinek-Mercer smoothing whose weight depends on the bit length of the history's count."""

    def split(self, history, followers):
        if not history:
            return super().split(history, followers)
        row = self.bucket_weights[len(history) - 1]
        weight = row[min(sum(followers.values()).bit_length(), len(row)) - 1]
        return {word: weight * self.frequency(word, history) for word in followers}, 1 - weight


class Katz(Smoothed):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options, backoff=True)

    def ratio(self, r, n):
        """Return the Good-Turing discount ratio for the count r, given the counts of counts n."""
        try:
            common = 8 * n[8] / n[1]
            ratio = ((r + 1) * n[r + 1] / n[r] / r - common) / (1 - common)
        except ZeroDivisionError:
            return 1
        return ratio if r <= 7 and 0 < ratio <= 1 else 1

    def split(self, history, followers):
        kept = {word: count * self.ratio(count, self.n[len(history)]) for word, count in followers.items()}
        total = sum(followers.values()) + (kept == followers)
        return {word: count / total for word, count in kept.items()}, 1 - sum(kept.values()) / total


class AbsoluteDiscounting(Smoothed):
    discount = singleton_discount = None
    strength = repeat_bonus = 0

    def discount_for(self, count, n):
        if count == 1 and self.singleton_discount:
            return self.singleton_discount
        return self.discount or (n[1] / (n[1] + 2 * n[2]) if n[1] and n[2] else 0.75)

    def split(self, history, followers):
        raised = {w: c + self.repeat_bonus * c * math.log(self.raw[*history, w] / c) for w, c in followers.items()}
        total = sum(raised.values()) + self.strength
        kept = {w: (raised[w] - self.discount_for(c, self.n[len(history)])) / total for w, c in followers.items()}
        return kept, 1 - sum(kept.values())


class KneserNey(AbsoluteDiscounting):
    continuation = True


class ModifiedKneserNey(KneserNey):
    discounts = None

    def discount_for(self, count, n):
        discounts = self.discounts
        if not discounts and n[1] and n[2] and n[3]:
            y = n[1] / (n[1] + 2 * n[2])
            discounts = [1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
        if not discounts or min(discounts) <= 0:
            discounts = [0.5, 1, 1.5]
        return discounts[min(count, len(discounts)) - 1]


class Arpa(Reference):
    """A back-off model that is given as {n-gram: (log probability, back-off weight or None)}."""

    def __init__(self, rows, order):
        self.rows, self.order = rows, order
        self.words = {ngram[0] for ngram in rows if len(ngram) == 1}

    def prob(self, word, history):
        if (*history, word) in self.rows:
            return 10 ** self.rows[*history, word][0]
        return 10 ** (self.rows.get(history, (0, 0))[1] or 0) * self.prob(word, history[1:])
