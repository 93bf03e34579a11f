"""Writing and querying KenLM's binary files, beside its own programs and module. Needs the files of `building`."""

import importlib.util
from functools import partial

from measure import TALLYGRAM, Bench, call, has_kenlm_programs, print_table, process
from querying import score_each

import tallygram as tg


def run(bench: Bench) -> None:
    arpa, probing = bench.scratch / "kenlm.arpa", bench.scratch / "kenlm.bin"
    if not (has_kenlm_programs() and probing.exists() and importlib.util.find_spec("kenlm")):
        print("This part needs KenLM's programs and package, and its model from `building`.\n")
        return
    text, out = bench.corpus / "train.txt", bench.scratch / "written.bin"
    flags = ["-o", 5, "-S", "1G", "-T", bench.scratch, "--text", text, "--arpa", arpa]
    jobs = {"lmplz": process("lmplz", *flags, output=arpa)}
    for kind, format in (("probing", "kenlm"), ("trie", "kenlm-trie")):
        jobs[kind] = process(TALLYGRAM, "train", text, "-o", out, "--format", format, output=out)
        jobs[f"peer {kind}"] = process("build_binary", "-S", "1G", kind, arpa, out, output=out)
    costs, rows = bench.medians(jobs), []
    out.unlink()
    for kind in ("probing", "trie"):
        ours, peer = costs[kind], costs["lmplz"] + costs[f"peer {kind}"]
        rows.append([f"Text to a {kind} file", str(ours), str(peer), f"{peer.seconds / ours.seconds:.1f}x"])
    print_table(["Whole programs", "tallygram", "`lmplz` and `build_binary`", "Faster by"], rows)
    query(bench)


def query(bench: Bench) -> None:
    import kenlm

    path, lines = str(bench.scratch / "kenlm.bin"), (bench.corpus / "test.txt").read_text(encoding="utf-8").splitlines()
    model, peer = tg.load(path), kenlm.Model(path)
    jobs = {
        "score": partial(score_each, model, lines),
        "batch": partial(model.score_batch, lines),
        "peer score": partial(score_each, peer, lines),
        "open": partial(tg.load, path),
        "peer open": partial(kenlm.Model, path),
    }
    costs = bench.medians({name: call(job) for name, job in jobs.items()}, repeats=7)
    each = 1e9 / sum(len(line.split()) + 1 for line in lines)

    def row(work: str, ours: str, theirs: str, scale: float) -> list[str]:
        mine, other = scale * costs[ours].seconds, scale * costs[theirs].seconds
        return [work, f"{mine:.3g}", f"{other:.3g}", f"{other / mine:.1f}x"]

    print_table(
        ["KenLM's own probing file", "tallygram", "kenlm", "Faster by"],
        [
            row("`score(sentence)`, ns a token", "score", "peer score", each),
            row("`score_batch`, against the same loop", "batch", "peer score", each),
            row("Opening it, ms", "open", "peer open", 1000),
        ],
    )
