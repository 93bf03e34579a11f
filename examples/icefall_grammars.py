"""Write icefall's two grammars into a lang folder: the token bigram for LODR, and the word trigram G.

    python icefall_grammars.py text.txt data/lang_bpe_500

The folder must hold icefall's bpe.model, tokens.txt and words.txt. This needs tallygram[subwords] and kaldilm.
"""

import sys
from pathlib import Path

import kaldilm

import tallygram as tg

if len(sys.argv) != 3:
    sys.exit(__doc__)
text, lang = sys.argv[1], Path(sys.argv[2])


def compile_grammar(arpa: Path, symbols: Path) -> None:
    """Write an ARPA file's automaton beside it, in OpenFst's text form. The label #0 marks the back-off arcs."""
    fst = kaldilm.arpa2fst(str(arpa), read_symbol_table=str(symbols), disambig_symbol="#0")
    arpa.with_suffix(".fst.txt").write_text(fst, encoding="utf-8")
    print(f"Wrote {arpa.with_suffix('.fst.txt')}")


tg.train(text, order=2, tokenize=lang / "bpe.model", output=lang / "2gram.arpa")
compile_grammar(lang / "2gram.arpa", lang / "tokens.txt")

# G may have only the lexicon's words. The other symbols of words.txt are no words, and icefall spells <unk> as <UNK>.
symbols = [line.split()[0] for line in (lang / "words.txt").read_text(encoding="utf-8").splitlines() if line.strip()]
words = [symbol for symbol in symbols if symbol not in ("<eps>", "#0")]
tg.train(text, order=3, vocab=words, unk="<UNK>", output=lang / "G_3_gram.arpa")
compile_grammar(lang / "G_3_gram.arpa", lang / "words.txt")
