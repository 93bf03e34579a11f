"""Read the lines of a handwritten page with a model of characters, and mark the words that a person should check.

    python examples/handwriting.py transcriptions.txt syms.txt lines.npz

transcriptions.txt is text like the page's, with a paragraph on each line. syms.txt has the recogniser's labels, each
with its column, as in PyLaia. lines.npz has the recogniser's output for each line of the page, in reading order.
"""

import sys

import numpy as np

import tallygram as tg

DOUBTFUL = 0.7  # A word with a lower confidence is printed in brackets.


def main(transcriptions: str, labels: str, lines: str) -> None:
    """Train the model, and print the text of each line."""
    # Witten-Bell smoothing needs no minimum of text, and an archive often has only a few transcribed pages.
    model = tg.train(transcriptions, order=6, method="witten-bell", tokenize="chars")
    decoder = tg.Decoder(model, labels)
    history = ""
    with np.load(lines) as page:
        for frames in page.values():
            # A line goes on from the line above, and need not end a sentence.
            line = decoder.decode(frames, history=history, eos=False)
            print(*(word.text if word.confidence >= DOUBTFUL else f"[{word.text}]" for word in line.words))
            history = f"{history} {line.text}"


if __name__ == "__main__":
    main(*sys.argv[1:])
