"""A model that also remembers the words, bigrams and trigrams that it has read lately."""

import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Any, Self

import numpy as np

from tallygram.adapting.cache_file import SavedCache
from tallygram.adapting.cache_tuning import tuned
from tallygram.adapting.memory import CacheMemory, CacheParameters
from tallygram.adapting.mixture import require_fixed_model
from tallygram.adapting.new_words import SentenceOptions
from tallygram.adapting.ranking import best_of_sum
from tallygram.io.files import PathName
from tallygram.io.kinds import Kind
from tallygram.io.opening import kind_of_file
from tallygram.io.output import check_output
from tallygram.runtime.arrays import Floats, WordIds, probability
from tallygram.runtime.errors import UsageError
from tallygram.scoring.engine import Engine
from tallygram.scoring.model import Model, engine_of
from tallygram.scoring.next_word.prediction import Predictor, Ranked, Term
from tallygram.scoring.next_word.sampling import PLAIN
from tallygram.scoring.next_word.spellings import Prefix, Spellings
from tallygram.scoring.scored import ScoredBlock
from tallygram.scoring.scorer import State
from tallygram.text.blocks import Block, Sentence
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.options import TextOptions
from tallygram.text.tokenizing.detokenize import detokenize
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import END, START, pack, unpack
from tallygram.text.words.word_table import NO_WORD_ID, UNLISTED_ID, WordTable


class Cache(Model):
    """It has the queries of a `Model`, which answer from what it has observed, and change nothing.

    Threads may query it at once, but not while one of them calls `observe` or `forget`.
    """

    __slots__ = ("_memory", "model", "parameters")

    def __init__(
        self,
        model: Model,
        *,
        dev: "CorpusLike | None" = None,
        spans: Sequence[float] | None = None,
        weights: Sequence[float] | None = None,
        priors: Sequence[float] | None = None,
        **reading: Any,
    ) -> None:
        """`spans`, `weights` and `priors` each have three numbers, for the histories of 0, 1 and 2 words.

        Args:
            model: Any model or mixture. It is not copied.
            dev: Held-out text, on which to tune those of the three that are not given.
            spans: After how many tokens an occurrence has lost all but 1 / e of its weight.
            weights: The most of the probability that the cache takes.
            priors: The count of a history at which the cache takes half of that.
            reading: How to read `dev`, such as `field` or `encoding`, as for `count`.
        """
        require_fixed_model(model, "Cache")
        choices: dict[str, Any] = {"spans": spans, "weights": weights, "priors": priors}
        parameters = CacheParameters(**{name: values for name, values in choices.items() if values is not None})
        free = [name for name, values in choices.items() if values is None]
        if dev is not None and free:
            parameters = tuned(model, Corpus.of(dev, TextOptions(**reading).decoding), parameters, free)
        elif dev is not None or reading:
            raise UsageError(f"this Cache has nothing to tune, so it has no use for {', '.join(reading) or 'dev'}")
        self.model, self.parameters, self._memory = model, parameters, CacheMemory(model, parameters)
        super().__init__(_CacheEngine(model, parameters, self._memory))

    def observe(self, text: Sentence) -> float:
        """Learn a sentence, and return its log10 probability, each token scored just before it was learnt.

        Args:
            text: A string, in which each line is a sentence, or a list of one sentence's tokens.
        """
        if isinstance(text, str):
            block = Block.of(text.split("\n"), self._engine.tokenizer)
        else:
            if isinstance(text, list) and text and all(map(self._is_phrase, text)):
                raise UsageError("a list is the tokens of one sentence; to observe several, join them with line feeds")
            block = Block.of([text], self._engine.tokenizer)
        before = self.vocabulary
        log_prob = float(self._memory.read(block, SentenceOptions()).log_probs.sum())
        self._memory.drop_forgotten_words()
        if self.vocabulary is not before:
            self._words_changed()
        return log_prob

    def forget(self, text: str | None = None) -> int:
        """Forget all that it has observed, or each sentence with this word or phrase in any letter case.

        Returns how many sentences that was.
        """
        ids, vocabulary = self._memory.scorer.remembered(), self.vocabulary
        sentences = [each for each in np.split(ids, np.flatnonzero(ids == vocabulary.start_id)) if len(each)]
        kept = [] if text is None else list(filterfalse(self._finder(text), sentences))
        self._restore(unpack(*vocabulary.table.columns()), np.concatenate([ids[:0], *kept]))
        return len(sentences) - len(kept)

    def _finder(self, text: str) -> Callable[[WordIds], bool]:
        """It looks for the text's tokens, and also for the text itself, which other neighbours may split otherwise."""
        tokenizer, spell = self._engine.tokenizer, self._engine.predictor.spellings.word
        if not (wanted := tokenizer.split(text)):
            raise UsageError("forget takes a word or a phrase, or no argument to forget everything")
        written = re.compile(rf"(?<!\w){re.escape(tokenizer.normalize(' '.join(text.split())))}(?!\w)", re.IGNORECASE)

        def has_it(ids: WordIds) -> bool:
            tokens = [word for word in map(spell, ids[ids >= 0].tolist()) if word not in (START, END)]
            return f" {' '.join(wanted)} " in f" {' '.join(tokens)} " or bool(
                written.search(detokenize(tokens, tokenizer))
            )

        return has_it

    def save(self, path: PathName) -> None:  # type: ignore[override]
        """Write what it remembers, and its parameters, but not the model. Any earlier file stays whole until then."""
        if (kind := kind_of_file(path)) and kind != Kind.CACHE:
            raise UsageError(f"{os.fspath(path)} is {kind.value}, so the cache will not be saved over it")
        check_output(path, self._engine.inputs)
        self._saved().write(path)

    @classmethod
    def load(cls, path: PathName, model: Model) -> "Cache":
        """A saved cache, over this model. That need not be the one that it had, but must split text alike."""
        return cls._restored(model, SavedCache.read(path))

    @classmethod
    def _restored(cls, model: Model, saved: SavedCache) -> Self:
        cache = cls(model, **asdict(saved.parameters))
        if saved.tokenizer != cache._tokenizer_name:
            raise UsageError(f"this cache holds the tokens of another tokeniser ({saved.tokenizer}) than the model's")
        table = WordTable(model.vocabulary.table)
        ids = np.append(table.add_all(*pack(saved.words)), [UNLISTED_ID, NO_WORD_ID]).astype(np.int32)  # at -2 and -1
        cache._restore(unpack(*table.columns()), ids[saved.tokens])
        return cache

    @property
    def _tokenizer_name(self) -> str:
        tokenizer = self._engine.tokenizer
        return f"{tokenizer}, {zlib.crc32(tokenizer.source):08x}" if tokenizer.source else str(tokenizer)

    def _saved(self) -> SavedCache:
        self._engine.require_spellings()
        ids, vocabulary = self._memory.scorer.remembered(), self._memory.vocabulary
        used, places = np.unique(ids[ids >= 0], return_inverse=True)
        ids[ids >= 0] = places
        return SavedCache(
            self.parameters, self._tokenizer_name, [vocabulary[each].encode() for each in used.tolist()], ids
        )

    def _restore(self, words: list[bytes], ids: WordIds) -> None:
        self._memory.restore(words, ids)
        self._memory.drop_forgotten_words()
        self._words_changed()

    def _words_changed(self) -> None:
        self._engine.take_up_vocabulary()
        self._use_table(self._engine.word_table)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restored, (self.model, self._saved())

    def __deepcopy__(self, _: object) -> "Cache":
        return self._restored(self.model, self._saved())


class _CacheEngine(Engine):
    kind = "Cache"
    learns = True

    def __init__(self, model: Model, parameters: CacheParameters, memory: CacheMemory) -> None:
        super().__init__(memory.scorer, engine_of(model).inputs)
        self._model, self._parameters, self._memory = model, parameters, memory

    def _score_blocks(
        self, text: Corpus, bos: bool, eos: bool, keep_blank: bool, line_by_line: bool
    ) -> Iterator[ScoredBlock]:
        """A copy learns as it reads, and goes back to what this cache has observed at each file or record."""
        reader = CacheMemory(self._model, self._parameters)
        for document in text.each_file() if text.paths else [text]:
            reader.restore(*self._memory.contents())
            for block in document.blocks(self.tokenizer, line_by_line):
                yield reader.read(block, SentenceOptions(bos, eos, keep_blank), afresh=self._memory)

    def _new_predictor(self) -> Predictor:
        return _CachePredictor(self._memory, engine_of(self._model).predictor, self.tokenizer)


class _CachePredictor(Predictor):
    def __init__(self, memory: CacheMemory, below: Predictor, tokenizer: Tokenizer) -> None:
        super().__init__(memory.scorer, Spellings(memory.vocabulary.added, tokenizer, below.spellings))
        self._cache, self._below = memory.scorer, below

    def distribution(self, state: State) -> Floats:
        size, unknown_id = self.spellings.size, self._cache.vocabulary.unknown_id
        probs = self._below.distribution(self._cache.model_state(state))
        probs = np.append(probs, np.full(size - len(probs), probs[unknown_id] * self._cache.share_of_model(size)))
        probs[unknown_id] *= self._cache.share_of_model(unknown_id)
        kept, words, terms = self._cache.all_terms(state)
        probs *= kept
        probs[words] += terms
        return probs

    def _terms(self, state: State) -> list[Term]:
        """The model's words, the learnt words' shares of its `<unk>`, and the cache's own."""
        model_state, first_learnt, size = self._cache.model_state(state), self.spellings.first_id, self.spellings.size
        if (mass := self._below.known_mass(model_state)) is None:
            return []
        of_learnt = self._below.unknown_prob(model_state) * self._cache.share_of_model(size) * (size - first_learnt)
        kept, words, own = self._cache.all_terms(state)
        own[words == self._cache.vocabulary.unknown_id] = 0
        return [
            (kept * mass, partial(self._below.draw, model_state, PLAIN)),
            (kept * of_learnt, lambda random: int(random.integers(first_learnt, size))),
            (own.sum(), lambda random: None if (place := PLAIN.draw(own, random)) is None else words.item(place)),
        ]

    def ranked(self, state: State, k: int, prefix: Prefix) -> Ranked:
        edges = np.array(
            [edge for span in self.spellings.matching(prefix) for edge in (span.start, span.stop)], np.int64
        )
        model_state, first_learnt = self._cache.model_state(state), self.spellings.first_id

        def terms(n: int) -> Iterator[tuple[float, Ranked]]:
            kept, own = self._cache.terms(state, edges, n)
            yield 1, own
            yield kept, self._below.ranked(model_state, n, prefix)
            learnt = (
                range(max(start, first_learnt), stop)
                for start, stop in edges.reshape(-1, 2).tolist()
                if stop > first_learnt
            )
            if ids := list(islice(chain.from_iterable(learnt), n)):  # they all have the same share of <unk>
                log_prob = self._cache.log_prob_of_unknown(state)
                yield kept * self._cache.share_of_model(ids[0]), [(probability(log_prob), word) for word in ids]

        return best_of_sum(self._scorer, state, k, terms)
