"""Types and public docstrings for _calls.pyx, the compiled classes of the kenlm module."""

from collections.abc import Iterator

from tallygram.scoring.model import Model

class State:
    """The history of a sentence so far, for `Model.BaseScore` and `Model.BaseFullScore`.

    A new state is the empty history. As in KenLM, a state is mutable, and the model's methods write into it. States can
    be compared, hashed, copied and pickled.
    """

    def __lt__(self, other: State) -> bool: ...

class FullScoreReturn:
    """The score of one word, as `Model.BaseFullScore` returns it.

    Attributes:
        log_prob: The word's log10 probability.
        ngram_length: The length of the longest n-gram that matched.
        oov: Whether the word is out of the vocabulary, or is `<unk>` itself.
    """

    log_prob: float
    ngram_length: int
    oov: bool

class ModelCalls:
    """The compiled base class of `kenlm.Model`, which passes each query on to a tallygram model."""

    @property
    def order(self) -> int: ...
    def _attach(self, model: Model) -> None: ...
    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """Return the log10 probability of a sentence.

        Args:
            sentence: The text, as a string or bytes.
            bos: Whether the sentence starts with `<s>`.
            eos: Whether to add `</s>` at the end, and include its probability.

        Returns:
            The sum of the tokens' log10 probabilities.

        Raises:
            TypeError: The sentence is neither a string nor bytes.
        """
    def perplexity(self, sentence: str | bytes) -> float:
        """Return the perplexity of one sentence, scored with `<s>` and `</s>`.

        Args:
            sentence: The text, as a string or bytes.

        Returns:
            `10 ** (-score / tokens)`, where `tokens` includes `</s>`.

        Raises:
            TypeError: The sentence is neither a string nor bytes.
        """
    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Score each token of a sentence.

        Args:
            sentence: The text, as a string or bytes.
            bos: Whether the sentence starts with `<s>`.
            eos: Whether to add `</s>` at the end, and score it too.

        Returns:
            An iterator with one tuple for each token: its log10 probability, the length of the longest n-gram that
            matched, and whether the token is unknown.

        Raises:
            TypeError: The sentence is neither a string nor bytes.

        Example:
            >>> import tallygram as tg
            >>> from tallygram import kenlm
            >>> tg.train(["the cat sat", "the dog sat"], order=2, method="witten-bell").save("pets.arpa")
            >>> for log_prob, length, oov in kenlm.Model("pets.arpa").full_scores("the fox", eos=False):
            ...     print(round(log_prob, 2), length, oov)
            -0.13 2 False
            -1.49 1 True
        """
    def BeginSentenceWrite(self, state: State) -> None:
        """Set a state to the start of a sentence, so that its history is `<s>`.

        Args:
            state: The state to overwrite.
        """
    def NullContextWrite(self, state: State) -> None:
        """Set a state to the empty history.

        Args:
            state: The state to overwrite.
        """
    def BaseScore(self, in_state: State, word: str | bytes, out_state: State) -> float:
        """Score one word after a state, and write the next state.

        Args:
            in_state: The history before the word.
            word: One token, as a string or bytes.
            out_state: Receives the history after the word. It may be the same object as `in_state`.

        Returns:
            The word's log10 probability.

        Raises:
            UsageError: `in_state` was written by another model.

        Example:
            >>> import tallygram as tg
            >>> from tallygram import kenlm
            >>> tg.train(["the cat sat", "the dog sat"], order=2, method="witten-bell").save("pets.arpa")
            >>> model, state = kenlm.Model("pets.arpa"), kenlm.State()
            >>> model.BeginSentenceWrite(state)
            >>> [round(model.BaseScore(state, word, state), 2) for word in ["the", "cat"]]
            [-0.13, -0.49]
        """
    def BaseFullScore(self, in_state: State, word: str | bytes, out_state: State) -> FullScoreReturn:
        """Score one word after a state, write the next state, and return the score with its details.

        Args:
            in_state: The history before the word.
            word: One token, as a string or bytes.
            out_state: Receives the history after the word. It may be the same object as `in_state`.

        Returns:
            A `FullScoreReturn` with the log10 probability, the matched length and whether the word is unknown.

        Raises:
            UsageError: `in_state` was written by another model.
        """
    def __contains__(self, word: str | bytes) -> bool:
        """Say whether a word is in the vocabulary. `<unk>` does not count as being in it."""
