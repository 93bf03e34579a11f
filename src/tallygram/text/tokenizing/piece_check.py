"""Refusing plain text for a model of subword pieces that does not say which tokeniser makes them."""

from tallygram.runtime.errors import InputError, option, quoted
from tallygram.text.words.vocabulary import Vocabulary


def require_pieces(text: bytes, vocabulary: Vocabulary) -> None:
    """Text that is already split into pieces has the mark that starts a word, or else only pieces of the vocabulary."""
    if vocabulary.piece_mark.encode() in text:
        return
    for word in text.split():
        if vocabulary.table.id(word) < 0:
            raise InputError(
                f"this model's words are subword pieces, which start a word with {vocabulary.piece_mark}, but the text "
                f"has plain words such as {quoted(word)}. Give the tokeniser's file with {option('tokenize', 'FILE')} "
                f"when the model is loaded, or {option('tokenize', 'whitespace')} if the text is in pieces already"
            )
