"""Train a model for NeMo's decoders from text and the acoustic model's SentencePiece file.

    python nemo_model.py text.txt tokenizer.model nemo.arpa

Where NeMo is installed, this also loads the result with NeMo's own reader, and prints both scores of the first line.
"""

import math
import sys
from importlib.util import find_spec

import sentencepiece

import tallygram as tg

if len(sys.argv) != 4:
    sys.exit(__doc__)
text, tokenizer_file, output = sys.argv[1:]

model = tg.train(text, order=6, tokenize=tokenizer_file)
model.save(output, format="nemo")

tokenizer = sentencepiece.SentencePieceProcessor(tokenizer_file)
with open(text, encoding="utf-8-sig") as lines:
    ids = tokenizer.encode(next(lines).strip())
print(f"tallygram: {model.score(ids) * math.log(10):.3f}")  # NeMo's logarithms are natural.

if find_spec("nemo"):
    import torch
    from nemo.collections.asr.parts.submodules.ngram_lm import NGramGPULanguageModel

    theirs = NGramGPULanguageModel.from_arpa(output, vocab_size=tokenizer.get_piece_size())
    print(f"NeMo: {theirs.score_sentences(torch.tensor([ids]), eos=True).sum().item():.3f}")
