from tallygram.text.blocks import Sentence

class CountLookup:
    def __getitem__(self, ngram: Sentence) -> int: ...
