"""What each smoothing method and its tuning cost beside the default, and the cost of prediction."""

from functools import partial

from measure import TALLYGRAM, Bench, call, print_table, process
from querying import advance_each

import tallygram as tg

# The options, and whether to measure them with --dev too.
METHODS = {
    "modified-kneser-ney": True,
    "modified-kneser-ney --backoff": True,
    "kneser-ney": True,
    "kneser-ney --backoff": True,
    "absolute-discounting": True,
    "witten-bell": False,
    "witten-bell --backoff": False,
    "katz": False,
    "jelinek-mercer": True,
    "jelinek-mercer --history-dependent": True,
    "add-k": True,
    "stupid-backoff": False,
    "mle": False,
}


def run(bench: Bench) -> None:
    output = bench.scratch / "method.tally"
    train = partial(process, TALLYGRAM, "train", bench.corpus / "train.txt", "-o", output, "--method", output=output)
    jobs = {}
    for method, tunable in METHODS.items():
        jobs[method] = train(*method.split())
        if tunable:
            jobs[f"{method} tuned"] = train(*method.split(), "--dev", bench.corpus / "test.txt")
    seconds = {name: cost.seconds for name, cost in bench.medians(jobs).items()}
    default = seconds["modified-kneser-ney"]
    print_table(
        ["`--method`", "Training", "Over the default's", "With `--dev`, over without"],
        [
            [
                f"`{method}`",
                f"{seconds[method]:.1f} s",
                f"{seconds[method] / default:.2f}",
                f"{seconds[f'{method} tuned'] / seconds[method]:.2f}" if tunable else "",
            ]
            for method, tunable in METHODS.items()
        ],
    )
    _prediction(bench)


def _prediction(bench: Bench) -> None:
    lines = (bench.corpus / "test.txt").read_text(encoding="utf-8").splitlines()
    sentences = [[*line.split(), "</s>"] for line in lines]
    tokens = sum(map(len, sentences))

    def predict_each() -> None:
        model = tg.load(bench.scratch / "ours.tally")  # with an empty cache
        for words in sentences:
            for end in range(len(words)):
                model.predict(" ".join(words[max(0, end - 4) : end]), 10, bos=end < 4)

    model = tg.load(bench.scratch / "ours.tally")
    costs = bench.medians({"advance": call(lambda: advance_each(model, sentences)), "predict": call(predict_each)}, 1)
    advance, predict = costs["advance"].seconds, costs["predict"].seconds
    print_table(
        ["For each history of the test text", "`predict(text, 10)`", "`advance`", "Ratio"],
        [["Time", f"{1e6 * predict / tokens:.1f} µs", f"{1e6 * advance / tokens:.2f} µs", f"{predict / advance:.0f}"]],
    )
