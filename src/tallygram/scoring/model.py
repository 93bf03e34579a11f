"""The language model that every method and every file format ends in."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tallygram.formats.model_file import content_hash, verified
from tallygram.formats.models import format_for, read_model, write_model
from tallygram.io.array_file import Container
from tallygram.io.files import Decoding, PathName
from tallygram.io.kinds import Kind, kind_of_file
from tallygram.io.mapping import MappedFile, names_of_mapped_file
from tallygram.io.output import check_output
from tallygram.io.run_files import Inputs
from tallygram.ngrams.compact import AnyColumns, CompactColumns
from tallygram.ngrams.layout import ModelColumns
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, probability
from tallygram.runtime.errors import InputError, UsageError, quoted, warn
from tallygram.runtime.pages import transient
from tallygram.runtime.parallel import blocks
from tallygram.scoring._trie_scorer import Scorer, State
from tallygram.scoring.checking import Check, check_sums
from tallygram.scoring.compacting import compact_within_tolerance
from tallygram.scoring.evaluation import Evaluation, evaluate
from tallygram.scoring.prediction import Predictor
from tallygram.scoring.sampling import Sampling
from tallygram.scoring.scored import ScoredBlock, TokenScores
from tallygram.text.corpus import Block, Corpus, CorpusLike, Sentence, sentence_blocks
from tallygram.text.detokenize import detokenize
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import END, START, UNKNOWN, Vocabulary, check_unknown_spelling


class Model(Scorer):
    """An n-gram model, from `train`, `estimate` or `load`. Immutable, and safe to share between threads.

    Every query goes through its tokeniser. Logarithms are base 10.
    """

    __slots__ = ("__weakref__", "_columns", "_file", "_inputs", "_mapped", "_predictor", "_table", "_tokenizer")

    def __init__(
        self,
        columns: AnyColumns,
        *,
        inputs: Inputs | None = None,
        file: Container | None = None,
        mapped: MappedFile | None = None,
    ) -> None:
        if not isinstance(columns, AnyColumns):
            raise UsageError(f"a Model comes from train, estimate or load; to open a file, use load({columns!r:.60})")
        tokenizer = (columns.tokenizer or Tokenizer()).for_queries(columns.vocabulary)
        self._table = columns.vocabulary.table_for_queries(tokenizer.token(columns.unk))
        super().__init__(columns, self._table, tokenizer.is_plain)
        self._columns, self._tokenizer = columns, tokenizer
        self._inputs = inputs or Inputs()  # the training text, which `save` must not overwrite
        self._file = file
        self._predictor: Predictor | None = None
        self._mapped = mapped

    @property
    def order(self) -> int:
        return self._columns.order

    @property
    def ngrams(self) -> list[int]:
        """The number of n-grams of each order, from the unigrams up."""
        return self._columns.trie.sizes

    @property
    def vocabulary(self) -> Vocabulary:
        return self._columns.vocabulary

    @property
    def tokenizer(self) -> Tokenizer | None:
        """None where an ARPA file left it unspecified; text is then split at white space."""
        return self._columns.tokenizer

    @property
    def method(self) -> dict[str, Any] | None:
        """The smoothing method's name and parameters; None for a model that came from ARPA."""
        copy: dict[str, Any] | None = json.loads(json.dumps(self._columns.method))
        return copy

    @property
    def unknown_words(self) -> float:
        """How many words `<unk>` stands for. A word outside the vocabulary gets one such share of its probability."""
        return self._columns.unknown_words

    @property
    def compact(self) -> bool:
        """Whether it came from a compact file, whose values are quantised."""
        return isinstance(self._columns, CompactColumns)

    def score_batch(
        self, sentences: Iterable[Sentence], *, bos: bool = True, eos: bool = True, threads: int | None = None
    ) -> Floats:
        """The `score` of each sentence, on all cores."""
        if isinstance(sentences, (str, bytes)) or not isinstance(sentences, Iterable):
            raise UsageError("score_batch takes an iterable of sentences; for one sentence, use score")
        with parallel.threads(threads):
            scores = parallel.run(
                lambda block: self._score_block(block, bos, eos).sentence_scores(),
                sentence_blocks(sentences, self._tokenizer),
            )
        return np.concatenate([np.empty(0), *scores])

    def score_tokens(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> TokenScores:
        """Each token's text, log probability, order matched, and whether it is unknown."""
        return next(self._score_block(Block.of([sentence], self._tokenizer), bos, eos).token_scores())

    def prob(self, word: str | int, after: Sentence = "", *, bos: bool = False) -> float:
        """The probability, not its logarithm, of one token after a history, which `bos` starts with <s>."""
        if isinstance(word, str) and self._tokenizer.token(word) not in self.vocabulary:
            tokens = self._tokenizer.split(word)
            if len(tokens) != 1:
                raise UsageError(f"prob takes one token, but {quoted(word)} has {len(tokens)}; use score for more")
            word = tokens[0]
        return probability(self.advance(self._state_after(after, bos), word)[0])

    def distribution(self, after: "Sentence | State" = "", *, bos: bool = False) -> Floats:
        """The probability of each word of `vocabulary` after a history, or after a state."""
        return self._predictions().distribution(self._context(self._state_after(after, bos)))

    def distributions(self, states: Iterable[State], *, ids: int | None = None, eos_id: int | None = None) -> Floats:
        """One row for each state, over `vocabulary` or, for fusion with a neural model, over so many token ids.

        The ids that the model does not know share the probability of `<unk>`. `eos_id` also gets that of `</s>`.
        """
        predictor = self._predictions()
        rows: Iterator[Floats] = (predictor.distribution(self._context(state)) for state in states)
        if ids is not None:
            rows = map(predictor.by_token_id(self._tokenizer, ids, eos_id), rows)
        return np.fromiter(rows, np.dtype((float, (ids or len(self.vocabulary),))))

    def predict(
        self,
        after: "Sentence | State" = "",
        k: int = 10,
        *,
        prefix: str = "",
        bos: bool | None = None,
        unknown: bool = False,
    ) -> list[tuple[str, float]]:
        """The k most probable next words that start with `prefix`. `<unk>` is among them only on request.

        An empty history starts a sentence and any other is the middle of one, unless `bos` says otherwise.
        """
        if bos is None and not isinstance(after, State):
            after = self._tokenizer.history(after)
            bos = not after
        if not isinstance(k, (int, np.integer)) or k < 1:
            raise UsageError(f"k must be a whole number from 1, not {k!r}")
        context = self._context(self._state_after(after, bool(bos)))
        return self._predictions().best(context, k, prefix and self._tokenizer.token(prefix), unknown)

    def generate(
        self,
        prompt: Sentence = "",
        *,
        seed: "int | np.random.Generator | None" = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        max_tokens: int = 200,
    ) -> str:
        """A random sentence that starts with the prompt and has no `<unk>` after it."""
        sampling = Sampling(temperature, top_k, top_p)
        if max_tokens < 1 or (isinstance(seed, int) and seed < 0):
            raise UsageError("the most tokens must be 1 or more, and the seed 0 or more")
        random, state = np.random.default_rng(seed), self._state_after(prompt, bos=True)
        tokens = self._tokenizer.history(prompt)
        for _ in range(max_tokens):
            probs = self.distribution(state)
            probs[self.vocabulary.unknown_id] = 0
            word = sampling.draw(probs, random)
            if word is None or word == self.vocabulary.end_id:
                break
            tokens.append(self.vocabulary[word])
            _, state = self.advance(state, tokens[-1])
        return detokenize([token for token in tokens if token and token != START], self._tokenizer)

    def evaluate(
        self,
        text: CorpusLike,
        *,
        field: str | None = None,
        encoding: str = "utf-8",
        encoding_errors: str = "strict",
        threads: int | None = None,
    ) -> Evaluation:
        """The perplexity of a text, given in any form that `train` takes."""
        if self._gives_scores:
            self._columns.unseen.require_normalized("measure perplexity")
        corpus = Corpus.of(text, Decoding(encoding, encoding_errors, field))
        with parallel.threads(threads):
            result = evaluate(self.scored_blocks(corpus, keep_blank=False), self.unknown_words)
        if result is None:
            raise corpus.empty_error()
        return result

    def check(self, *, threads: int | None = None) -> Check:
        """Sum the probabilities after every history. A damaged model file raises an InputError first."""
        with parallel.threads(threads):
            columns = self._verified()
            return Check(0, (), 1.0) if self._gives_scores else check_sums(columns)

    def save(
        self,
        path: PathName,
        *,
        format: str | None = None,
        compact: bool | None = None,
        unk: str | None = None,
        threads: int | None = None,
    ) -> None:
        """Write ARPA if the name ends in .arpa or .lm, and the model file otherwise.

        A further .gz, .bz2, .xz or .zst compresses it. `unk` is how ARPA spells the unknown word.
        `compact` quantises the model file to a third of its size; by default a compact model stays so.
        """
        format = format_for(path, format, bool(compact))
        check_output(path, self._inputs)
        if unk is not None:
            check_unknown_spelling(unk)
        stored = self._columns
        arrays = stored.arrays.values() if isinstance(stored, CompactColumns) else [*stored.records, *stored.indexes]
        with parallel.threads(threads), transient(arrays):
            columns = replace(self._verified(), unk=unk or stored.unk)
            if format == "tally" and (self.compact if compact is None else compact):
                write_model(compact_within_tolerance(columns), path, format)
            else:
                write_model(columns, path, format)

    @property
    def _gives_scores(self) -> bool:
        """Rather than probabilities, as stupid backoff does."""
        return not self._columns.unseen.is_normalized and self._columns.unseen.factor > 0

    def _predictions(self) -> Predictor:
        if self._predictor is None:
            self._predictor = Predictor(self._columns)
        return self._predictor

    def _content_hash(self) -> int:
        return content_hash(self._columns, self._file)

    def _verified(self) -> ModelColumns:
        return verified(self._columns, self._file)

    def scored_blocks(
        self,
        corpus: Corpus,
        *,
        bos: bool = True,
        eos: bool = True,
        keep_blank: bool = True,
        line_by_line: bool = False,
    ) -> Iterator[ScoredBlock]:
        """The stream behind `evaluate` and the `score` command."""
        return parallel.stream(
            lambda block: self._score_block(block, bos, eos, keep_blank),
            corpus.blocks(self._tokenizer, line_by_line),
        )

    def _score_block(self, block: Block, bos: bool, eos: bool, keep_blank: bool = True) -> ScoredBlock:
        split = block.tokenized(self._tokenizer)
        ids, _, unlisted_words = self._table.encode(
            split.data, split.listed, keep_blank=keep_blank, bos=bos, eos=eos, mark_unlisted=True
        )
        log_probs, orders = np.empty(len(ids)), np.empty(len(ids), np.uint8)
        for part in blocks(len(ids)):  # several only for a very long line; each starts early, for its history
            overlap = min(part.start, self.order)
            scores = self._score_ids(ids[part.start - overlap : part.stop])
            log_probs[part], orders[part] = scores[0][overlap:], scores[1][overlap:]
        return ScoredBlock(block, self._tokenizer, self.vocabulary, ids, log_probs, orders, unlisted_words)

    def _state_after(self, history: "Sentence | State", bos: bool) -> State:
        if isinstance(history, State):
            return history
        tokens = self._tokenizer.history(history)
        while tokens[:1] == [START]:
            bos, tokens = True, tokens[1:]
        state = self.start(bos)
        for token in tokens[-self.order :]:
            _, state = self.advance(state, UNKNOWN if token in (START, END) else token)
        return state

    def _sentence_bytes(self, sentence: Sentence) -> tuple[bytes, bool]:
        if isinstance(sentence, list) and sentence and all(map(self._is_phrase, sentence)):
            warn("a list is the tokens of one sentence, but these look like sentences; for several, use score_batch")
        block = Block.of([sentence], self._tokenizer).tokenized(self._tokenizer)
        return block.data, block.listed

    def _is_phrase(self, token: object) -> bool:
        return isinstance(token, str) and " " in token.strip() and self._tokenizer.token(token) not in self.vocabulary

    def _word_bytes(self, word: str | int) -> bytes:
        if not isinstance(word, (str, int, np.integer)):
            raise UsageError(f"a token is a string or an id, not {word!r:.60}")
        return self._tokenizer.token(word).encode(errors="surrogatepass")

    def __reduce__(self) -> tuple[Any, ...]:
        """By name where the mapped file is still in place, so that processes share its pages."""
        if self._file and self._mapped and self._mapped.is_in_place():
            return _map_again, (self._mapped.path, self._file.fingerprint, self.tokenizer, self._columns.unk)
        with parallel.threads(None):
            self._verified()
        return _from_columns, (self._columns, self._inputs)

    def __deepcopy__(self, _: object) -> "Model":
        return self

    def __repr__(self) -> str:
        return f"<Model of order {self.order}: {sum(self.ngrams):,} n-grams, {len(self.vocabulary):,} words>"


def _from_columns(columns: AnyColumns, inputs: Inputs) -> Model:
    return Model(columns, inputs=inputs)


def _map_again(path: str, fingerprint: int, tokenizer: Tokenizer | None, unk: str) -> Model:
    for name in names_of_mapped_file(path):
        with suppress(InputError):
            loaded = read_model(name, Decoding(), unk) if kind_of_file(name) == Kind.MODEL else None
            if loaded and loaded.file and loaded.file.fingerprint == fingerprint:
                return Model(
                    replace(loaded.columns, tokenizer=tokenizer, unk=unk), file=loaded.file, mapped=loaded.mapped
                )
    raise InputError(f"{path} is gone, or holds another model than the one that was pickled; load it again")
