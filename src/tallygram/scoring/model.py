"""The language model that users hold, whatever method or file it came from."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tallygram.formats.kenlm_binary.probing import ProbingFile
from tallygram.formats.models import StoredModel
from tallygram.formats.native.own_files import read_model_file
from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.kinds import Kind
from tallygram.io.mapping import names_of_mapped_file
from tallygram.io.opening import open_input
from tallygram.io.output import resources_for
from tallygram.io.run_files import Inputs
from tallygram.ngrams.compact.compact_layout import CompactLayout
from tallygram.ngrams.layout import Layout, open_store_for
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, probability
from tallygram.runtime.checks import is_whole_number, whole_number
from tallygram.runtime.errors import InputError, UsageError, quoted, warn
from tallygram.scoring._probing_scorer import ProbingScorer
from tallygram.scoring.checking import Check, check_sums
from tallygram.scoring.engine import Engine
from tallygram.scoring.evaluation import Evaluation, evaluate
from tallygram.scoring.next_word.sampling import Sampling
from tallygram.scoring.next_word.spellings import Prefix
from tallygram.scoring.queries import Queries
from tallygram.scoring.saving import ModelOutput, save_model
from tallygram.scoring.scored import TokenScores
from tallygram.scoring.scorer import Scorer, State
from tallygram.scoring.states import States
from tallygram.scoring.trie_scorer import TrieScorer
from tallygram.text.blocks import Block, Sentence
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.tokenizing.detokenize import detokenize
from tallygram.text.tokenizing.subwords import UNKNOWN_PIECE_IN_TRAINING
from tallygram.text.tokenizing.tokenizer import SPACE_TOKEN, Tokenizer
from tallygram.text.unknown_rate import UnknownRate
from tallygram.text.words.vocabulary import END, START, UNKNOWN, Vocabulary, check_unknown_spelling


class Model(Queries):
    """An n-gram model, from `train`, `estimate` or `load`. Immutable, and safe to share between threads.

    It turns text into word ids with its tokeniser, and asks its scorer about those. Logarithms are base 10.
    """

    __slots__ = ("__weakref__", "_engine")

    def __init__(self, source: Engine | Scorer | StoredModel, inputs: Inputs | None = None) -> None:
        """`inputs` are the files that the model was made from, which `save` must not overwrite."""
        if isinstance(source, StoredModel):
            source = TrieScorer(source) if isinstance(source, Layout) else ProbingScorer(source)
        if not isinstance(source, (Engine, Scorer)):
            raise UsageError(f"a Model comes from train, estimate or load; to open a file, use load({source!r:.60})")
        engine = source if isinstance(source, Engine) else Engine(source, inputs)
        super().__init__(engine.scorer, engine.word_table, engine.tokenizer)
        self._engine = engine

    @property
    def order(self) -> int:
        return self._engine.scorer.order

    @property
    def ngrams(self) -> list[int]:
        """The number of n-grams of each order, from the unigrams up."""
        return list(self._engine.stored.sizes)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._engine.scorer.vocabulary

    @property
    def tokenizer(self) -> Tokenizer | None:
        """None where an ARPA file left it unspecified; text is then split at white space."""
        return self._engine.scorer.settings.tokenizer

    @property
    def method(self) -> dict[str, Any] | None:
        """The smoothing method's name and parameters; None for a model that came from ARPA."""
        copy: dict[str, Any] | None = json.loads(json.dumps(self._engine.scorer.settings.method))
        return copy

    @property
    def unknown_words(self) -> float:
        """How many words `<unk>` stands for. A word outside the vocabulary gets one such share of its probability."""
        return self._engine.scorer.settings.unknown_words

    @property
    def compact(self) -> bool:
        """Whether it came from a compact file, whose values are quantised."""
        return isinstance(self._engine.scorer.stored, CompactLayout)

    def score_batch(
        self,
        sentences: Iterable[Sentence] | Iterable[Mapping[str, Any]],
        *,
        bos: bool = True,
        eos: bool = True,
        field: str | Sequence[str] | None = None,
        split_sentences: bool | str = False,
        threads: int | None = None,
    ) -> Floats:
        """The `score` of each sentence, or the sum for each record, as a NumPy array. A missing value gets NaN.

        Args:
            sentences: Each is a string, or a list of its tokens. Or records or an open file, as `count` takes them.
            bos: Whether to start each with `<s>`.
            eos: Whether to end each with `</s>`, and count that too.
            field: That of each record which holds its text.
            split_sentences: Whether each string or record is prose, as for `count`.
            threads: How many to use. The default is one for each core.
        """
        if isinstance(sentences, (str, bytes)) or not (isinstance(sentences, Iterable) or field):
            raise UsageError("score_batch takes an iterable of sentences; for one sentence, use score")
        corpus = Corpus.of_items(sentences, Decoding(field=field, split_sentences=split_sentences))
        rate, scores = UnknownRate(), []

        def score_and_count(block: Block) -> tuple[Floats, Block, int, int]:
            scored = self._engine.score_block(block, bos, eos)
            return scored.line_scores(), block, scored.word_count(), scored.unlisted_words

        with parallel.threads(threads):
            results = parallel.stream(score_and_count, corpus.blocks(self._engine.tokenizer))
            for line_scores, block, words, unlisted in results:
                scores.append(line_scores)
                rate.add(block, words, unlisted)
        self._engine.check_unknown_rate(rate)
        return np.concatenate([np.empty(0), *scores])

    def prob(self, word: str | int, after: Sentence = "", *, bos: bool = False) -> float:
        """The probability, not its logarithm, of one token.

        Args:
            word: The token, or its id for a model of token ids.
            after: The history, as a string or a list of tokens.
            bos: Whether the history starts a sentence, rather than being the middle of one.
        """
        if isinstance(word, str) and self._engine.tokenizer.token(word) not in self.vocabulary:
            tokens = self._engine.tokenizer.split(word)
            if len(tokens) != 1:
                raise UsageError(f"prob takes one token, but {quoted(word)} has {len(tokens)}; use score for more")
            word = tokens[0]
        return probability(self.advance(self._state_after(after, bos), word)[0])

    def distribution(self, after: "Sentence | State" = "", *, bos: bool = False) -> Floats:
        """The probability of each word of `vocabulary` after a state, or after a history as `prob` takes it."""
        return self._engine.predictor.distribution(self._state_after(after, bos))

    def entropy(self, after: "Sentence | State" = "", *, bos: bool = False) -> float:
        """The entropy in bits of the next word, after a state or after a history as `prob` takes it."""
        return self._engine.predictor.entropy(self._state_after(after, bos))

    def distributions(self, states: Iterable[State], *, ids: int | None = None, eos_id: int | None = None) -> Floats:
        """The `distribution` after each state, as the rows of an array.

        Args:
            states: From `start` and `advance`.
            ids: For fusion with a neural model, its number of token ids, which then are the columns. Each id gets the
                probability that `advance` gives it, which for an unknown id is the probability of one unseen word. Each
                row is then scaled to sum to one.
            eos_id: Token id that also receives the probability of `</s>`.
        """
        predictor = self._engine.predictor
        rows: Iterator[Floats] = map(predictor.distribution, states)
        if ids is not None or eos_id is not None:
            rows = map(predictor.by_token_id(self._engine.tokenizer, ids or 0, eos_id), rows)
        return np.fromiter(rows, np.dtype((float, (ids or len(self.vocabulary),))))

    def predict(
        self,
        after: "Sentence | State" = "",
        k: int = 10,
        *,
        prefix: str = "",
        bos: bool | None = None,
        unknown: bool = False,
        end: bool = True,
        punctuation: bool = True,
        ignore_case: bool = False,
    ) -> list[tuple[str, float]]:
        """The most probable next words, with their probabilities, best first.

        Args:
            after: The history, as a string, a list of tokens or a state.
            k: How many words.
            prefix: Only words that start with this. For subwords it is plain text, in which a space starts a word.
            bos: Whether the history starts a sentence. By default, only an empty one does.
            unknown: Whether `<unk>` may be among them.
            end: Whether `</s>` may.
            punctuation: Whether tokens with no letter or digit may. The token for a space always may.
            ignore_case: Whether the prefix matches in any letter case.
        """
        whole_number(k, "k")
        predictor, state = self._engine.predictor, self._state_after(after, bos)
        typed = Prefix(
            self._engine.tokenizer.normalize(prefix)
            if self._engine.tokenizer.subwords
            else prefix and self._engine.tokenizer.token(prefix),
            ignore_case,
        )
        allowed, asked = (
            {UNKNOWN: unknown, UNKNOWN_PIECE_IN_TRAINING: unknown, END: end, SPACE_TOKEN: True},
            k + (not unknown) + (not end) + (0 if punctuation else k),
        )
        while True:
            found = [(predictor.spellings.word(word), prob) for prob, word in predictor.ranked(state, asked, typed)]
            kept = [each for each in found if allowed.get(each[0], punctuation or any(map(str.isalnum, each[0])))]
            if len(kept) >= k or len(found) < asked:
                return kept[:k]
            asked *= 4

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
        """A random sentence, which never has `<unk>` after its prompt.

        Args:
            prompt: How it starts.
            seed: Makes it repeatable.
            temperature: Below 1 favours the probable words, and 0 always takes the most probable.
            top_k: Draw only from so many of the most probable words.
            top_p: Draw only from the fewest words that hold this share of the probability.
            max_tokens: Stop after so many, if `</s>` has not come.
        """
        sampling = Sampling(temperature, top_k, top_p)
        if max_tokens < 1 or (is_whole_number(seed) and seed < 0):
            raise UsageError("the most tokens must be 1 or more, and the seed 0 or more")
        random, state = np.random.default_rng(seed), self._state_after(prompt, bos=True)
        tokens, predictor, vocabulary = self._engine.tokenizer.history(prompt), self._engine.predictor, self.vocabulary
        for _ in range(max_tokens):
            word = predictor.draw(state, sampling, random)
            if word is None or word == vocabulary.end_id:
                break
            tokens.append(vocabulary[word])
            state = self._advance_by_id(state, word)
        return detokenize([token for token in tokens if token and token != START], self._engine.tokenizer)

    def evaluate(
        self,
        text: CorpusLike,
        *,
        field: str | Sequence[str] | None = None,
        delimiter: str | None = None,
        quoting: str | None = None,
        header_line: int | None = None,
        split_sentences: bool | str = False,
        ids: str | None = None,
        eos_id: int | None = None,
        encoding: str = "utf-8",
        encoding_errors: str = "strict",
        threads: int | None = None,
    ) -> Evaluation:
        """The perplexity of a text, and the numbers behind it. The text and the options are as `count` takes them."""
        if self._engine.scorer.settings.unseen.gives_scores:
            self._engine.scorer.settings.unseen.require_normalized("measure perplexity")
        corpus = Corpus.of(
            text,
            Decoding(
                encoding,
                encoding_errors,
                field,
                split_sentences,
                ids,
                eos_id,
                delimiter=delimiter,
                quoting=quoting,
                header_line=header_line,
            ),
        )
        with parallel.threads(threads):
            scored = self._engine.scored_blocks(corpus, keep_blank=False, rate=UnknownRate(is_exact=True))
            result = evaluate(scored, self._engine.gain_as_unknown)
        if result is None:
            raise corpus.empty_error()
        return result

    def check(
        self, *, threads: int | None = None, memory: int | str | None = None, temp_dir: PathName | None = None
    ) -> Check:
        """Sum the probabilities after every history. A damaged model file raises an InputError first.

        Args:
            threads: How many to use. The default is one for each core.
            memory: The most to use, such as "2G". What does not fit goes through scratch files.
            temp_dir: The folder for those files.
        """
        with open_store_for([self._engine.layout], resources_for(threads, memory, temp_dir)) as store:
            layout = PlainLayout.of(self._engine.layout.verified(), store)
            if layout.settings.unseen.gives_scores:
                return Check(0, (), 1.0)
            return check_sums(layout, layout.trie.iter_suffixes(store), store)

    def save(
        self,
        path: PathName,
        *,
        format: str | None = None,
        compact: bool | None = None,
        unk: str | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        temp_dir: PathName | None = None,
    ) -> None:
        """Write the model to a file, or to standard output for "-".

        Args:
            path: A name that ends in .arpa or .lm gives ARPA; .bin, .binary or .klm a KenLM probing file; and any other
                the model file. A further .gz, .bz2, .xz or .zst compresses it.
            format: "tally", "arpa", "kenlm" or "kenlm-trie", whatever the name.
            compact: Whether to quantise the model file to a sixth of its size, or to write a quantised KenLM trie. By
                default a compact model gives a compact model file.
            unk: How ARPA spells the unknown word.
            threads: How many to use. The default is one for each core.
            memory: The most to use, such as "2G". What does not fit goes through scratch files.
            temp_dir: The folder for those files.
        """
        engine = self._engine
        output = ModelOutput.checked(path, format, bool(compact), engine.scorer.settings.unseen, engine.inputs)
        if unk is not None:
            check_unknown_spelling(unk)
        if compact is None and output.format == "tally":
            output = replace(output, compact=self.compact)
        save_model(engine.stored, output, resources_for(threads, memory, temp_dir, path), unk)

    def _state_after(self, history: "Sentence | State | States", bos: bool | None) -> State:
        """With None for `bos`, only an empty history starts a sentence."""
        if isinstance(history, State):
            return history
        if isinstance(history, States):
            raise UsageError("this takes one state; choose it with a single index, as in states[0]")
        tokens = self._engine.tokenizer.end_of_history(history, self.order)
        bos = not tokens if bos is None else bos
        while tokens[:1] == [START]:
            bos, tokens = True, tokens[1:]
        state = self.start(bos)
        for token in tokens[-self.order :]:
            _, state = self.advance(state, UNKNOWN if token in (START, END) else token)
        return state

    def _sentence_bytes(self, sentence: Sentence) -> tuple[bytes, bool]:
        if isinstance(sentence, list) and sentence and all(map(self._is_phrase, sentence)):
            warn("a list is the tokens of one sentence, but these look like sentences; for several, use score_batch")
        block = Block.of([sentence], self._engine.tokenizer).tokenized(self._engine.tokenizer)
        return block.data[:-1], block.listed

    def _scored_tokens(self, sentence: Sentence, bos: bool, eos: bool) -> TokenScores:
        return next(self._engine.score_block(Block.of([sentence], self._engine.tokenizer), bos, eos).token_scores())

    def _is_phrase(self, token: object) -> bool:
        has_spaces = isinstance(token, str) and " " in token.strip()
        return has_spaces and self._engine.tokenizer.token(str(token)) not in self.vocabulary

    def _word_bytes(self, word: str | int) -> bytes:
        if not isinstance(word, (str, int, np.integer)):
            raise UsageError(f"a token is a string or an id, not {word!r:.60}")
        return self._engine.tokenizer.token(word).encode(errors="surrogatepass")

    def __reduce__(self) -> tuple[Any, ...]:
        """By name where the mapped file is still in place, so that processes share its pages."""
        stored, settings = self._engine.stored, self._engine.scorer.settings
        file = stored.file if isinstance(stored, Layout) else stored
        if file and file.mapped and file.mapped.is_in_place():
            return _map_again, (file.mapped.path, file.fingerprint, settings, self._engine.inputs)
        with parallel.threads(None):
            return Model, (stored.verified() if isinstance(stored, Layout) else stored, self._engine.inputs)

    def __deepcopy__(self, _: object) -> "Model":
        return self

    def __repr__(self) -> str:
        ngrams = f"{sum(self.ngrams):,} n-grams, " if self._engine.scorer.stored else ""
        return f"<{type(self).__name__} of order {self.order}: {ngrams}{len(self.vocabulary):,} words>"


def engine_of(model: Model) -> Engine:
    """Return the working parts of a model, for the other packages of tallygram."""
    return model._engine  # noqa: SLF001


def _map_again(path: str, fingerprint: int, settings: ModelSettings, inputs: Inputs) -> Model:
    readers: dict[Kind | None, Callable[[Any, str], StoredModel]] = {
        Kind.MODEL: read_model_file,
        Kind.KENLM: ProbingFile.read,
    }
    for name in filter(os.path.isfile, names_of_mapped_file(path)):
        with suppress(InputError), open_input(name) as opened:
            stored = readers[opened.kind](opened.whole(), name) if opened.kind in readers else None
            file = stored.file if isinstance(stored, Layout) else stored
            if stored and file and file.fingerprint == fingerprint:
                return Model(replace(stored, settings=settings), inputs)
    raise InputError(f"{path} is gone, or holds another model than the one that was pickled; load it again")
