import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing

import numpy as np

from tallygram.cli import options as shared
from tallygram.cli.files import InputName, OutputName
from tallygram.cli.printing import to_json
from tallygram.filtering.record_output import RecordWriter
from tallygram.filtering.scoring import UNKNOWN_PENALTY, DocumentScorer
from tallygram.filtering.selection import lowest_share
from tallygram.io.files import STANDARD_STREAM
from tallygram.io.output import open_output, scratch_parent
from tallygram.runtime import parallel
from tallygram.runtime.errors import UsageError, counted, warn
from tallygram.runtime.progress import show_progress

SUMMARY = "Add each document's perplexity, and keep those that fit the model best."
EXAMPLE = "tallygram filter wiki.tally crawl.jsonl.gz --percentile 30 -o kept.jsonl.gz"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model_and_text(parser)
    parser.add_argument("-o", "--output", type=OutputName, default=STANDARD_STREAM, help="(default: standard output)")
    parser.add_argument(
        "--against", type=InputName, metavar="MODEL", help="a general model: score by cross-entropy difference, in bits"
    )
    keeping = parser.add_mutually_exclusive_group()
    keeping.add_argument("--threshold", type=float, metavar="X", help="keep the documents that score at most X")
    keeping.add_argument("--percentile", type=float, metavar="P", help="keep the P%% that score lowest")
    parser.add_argument(
        "--penalty", type=float, default=UNKNOWN_PENALTY, metavar="X", help="-log10 for an unknown word (default: 7)"
    )
    parser.add_argument("--no-scores", action="store_true", help="write the documents just as they came")
    parser.add_argument("--skip-bad", action="store_true", help="skip and count bad records, instead of stopping")
    parser.add_argument("--temp-dir", metavar="FOLDER", help="where --percentile holds the documents meanwhile")
    shared.add_json(parser, "print how many documents were read, kept and skipped; needs -o")


def run(options: Namespace) -> None:
    if options.percentile is not None and not 0 <= options.percentile <= 100:
        raise UsageError(f"--percentile goes from 0 to 100, not to {options.percentile}")
    corpus, folder = (
        shared.text_files(options, options.text, default_field="text"),
        scratch_parent(options.temp_dir, options.output),
    )
    against = shared.load_model(options, options.against) if options.against else None
    scorer = DocumentScorer(shared.load_model(options), against, options.penalty)
    name = None if options.no_scores else scorer.name
    totals = {"documents": 0, "kept": 0, "skipped": 0}
    with (
        parallel.threads(options.threads),
        show_progress(options.output != STANDARD_STREAM or not sys.stdout.isatty()),
        open_output(options.output) as out,
        closing(RecordWriter(out, name, options.output)) as writer,
    ):
        scored = parallel.stream(
            lambda each: (each, scorer.score_block(each.texts)), corpus.documents(options.skip_bad)
        )
        if options.percentile is not None:
            chosen = lowest_share(scored, options.percentile, folder)
        elif options.threshold is not None:
            chosen = ((each, scores, scores <= options.threshold) for each, scores in scored)
        else:
            chosen = ((each, scores, np.ones(len(scores), bool)) for each, scores in scored)
        for documents, scores, keep in chosen:
            writer.write(documents, scores, keep)
            for key, number in zip(totals, (len(keep), int(keep.sum()), documents.skipped), strict=True):
                totals[key] += number
        writer.finish()
    if totals["skipped"]:
        warn(f"skipped {counted(totals['skipped'], 'bad record')}")
    if totals["documents"] and not totals["kept"]:
        warn(f"kept none of the {counted(totals['documents'], 'document')}")
    if options.json:
        print(to_json(totals))
