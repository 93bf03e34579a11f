"""Each method's test perplexity on a corpus split as WikiText-2 is: train, valid and test, as .txt.gz."""

import argparse
import time
from pathlib import Path

from measure import print_table

import tallygram as tg
from tallygram.smoothing.tuning.tunable import can_tune

METHODS = {
    "modified-kneser-ney": tg.ModifiedKneserNey(),
    "modified-kneser-ney --backoff": tg.ModifiedKneserNey(backoff=True),
    "kneser-ney": tg.KneserNey(),
    "kneser-ney --backoff": tg.KneserNey(backoff=True),
    "pitman-yor": tg.PitmanYor(),
    "absolute-discounting": tg.AbsoluteDiscounting(),
    "katz": tg.Katz(),
    "jelinek-mercer --history-dependent": tg.JelinekMercer(history_dependent=True),
    "jelinek-mercer": tg.JelinekMercer(),
    "witten-bell": tg.WittenBell(),
    "witten-bell --backoff": tg.WittenBell(backoff=True),
    "add-k": tg.AddK(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rows = []
    for name, method in METHODS.items():
        cells, seconds = [], []
        for order, tuned in [(3, False), (3, True), (5, False), (5, True)]:
            if tuned and not can_tune(method):
                cells.append("")
                continue
            started = time.perf_counter()
            model = tg.train(folder / "train.txt.gz", order, method, dev=folder / "valid.txt.gz" if tuned else None)
            seconds.append(time.perf_counter() - started)
            cells.append(f"{model.evaluate(folder / 'test.txt.gz').perplexity:,.1f}")
        rows.append([f"`{name}`", *cells, f"{seconds[0]:.1f} s"])
    print_table(["`--method`", "3-gram", "with `--dev`", "5-gram", "with `--dev`", "Training the 3-gram"], rows)


if __name__ == "__main__":
    main()
