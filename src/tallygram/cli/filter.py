import math
import os
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter

from tallygram.cli import options as shared
from tallygram.cli.files import InputName, OutputName
from tallygram.cli.printing import to_json
from tallygram.filtering.job import BUCKET_FIELD, FilterJob
from tallygram.filtering.scoring import DocumentScorer
from tallygram.filtering.selection import BUCKETS, Cuts, Selection
from tallygram.formats.settings_file import settings_path
from tallygram.io.files import STANDARD_STREAM, display_name, is_file
from tallygram.io.listing import list_data
from tallygram.io.output import scratch_parent
from tallygram.io.remote import url_of
from tallygram.io.run_files import Inputs
from tallygram.runtime import parallel
from tallygram.runtime.errors import TallygramWarning, UsageError, counted, warn
from tallygram.runtime.progress import show_progress
from tallygram.text.corpus import Corpus
from tallygram.text.tokenizing.folding import PIPELINES

SUMMARY = "Add each document's perplexity, and keep those that fit the model best."
EXAMPLE = "tallygram filter wiki.tally crawl.jsonl.gz --percentile 30 -o kept.jsonl.gz"


def _output_name(name: str) -> str:
    """A folder stays a plain string, since the outputs in it are checked one by one."""
    if name.endswith(("/", os.sep)):
        return name
    if name != STANDARD_STREAM and os.path.isdir(name):
        raise ArgumentTypeError(f"that is a folder; for one output for each input, end its name with {os.sep}")
    return OutputName(name)


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model_and_text(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=_output_name,
        default=STANDARD_STREAM,
        help="a file, or FOLDER/ for one output for each input (default: standard output)",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="let -o FOLDER/ replace files that were not made from these inputs"
    )
    scoring = parser.add_argument_group("scoring")
    scoring.add_argument(
        "--against", type=InputName, metavar="MODEL", help="a general model: score by cross-entropy difference, in bits"
    )
    scoring.add_argument("--penalty", type=float, metavar="X", help="-log10 for an unknown word (default: 7)")
    scoring.add_argument("--like", choices=PIPELINES, help="normalise and score as that pipeline does")
    naming = scoring.add_mutually_exclusive_group()
    naming.add_argument(
        "--score-field",
        metavar="NAME",
        help="the field for the score (default: perplexity, unless the records have one)",
    )
    naming.add_argument("--no-scores", action="store_true", help="do not add the scores to the documents")
    choosing = parser.add_argument_group("choosing")
    keeping, buckets = choosing.add_mutually_exclusive_group(), choosing.add_mutually_exclusive_group()
    keeping.add_argument("--threshold", type=float, metavar="X", help="keep the documents that score at most X")
    keeping.add_argument("--percentile", type=float, metavar="P", help="keep the P%% that score lowest")
    choosing.add_argument("--min-threshold", type=float, metavar="X", help="keep only those that score at least X")
    buckets.add_argument(
        "--buckets", type=shared.numbers, metavar="P,Q", help="label each head, middle or tail, at these percentiles"
    )
    buckets.add_argument("--bucket-thresholds", type=shared.numbers, metavar="X,Y", help="the same, at these scores")
    choosing.add_argument(
        "--bucket-field",
        metavar="NAME",
        help="the field for the label (default: bucket, unless the records have one)",
    )
    parser.add_argument("--skip-bad", action="store_true", help="skip and count bad records, instead of stopping")
    parser.add_argument("--temp-dir", metavar="FOLDER", help="where --percentile holds the documents meanwhile")
    parser.add_argument(
        "--scheduler", type=InputName, metavar="WHERE", help="the scheduler file or address of a Dask cluster"
    )
    shared.add_json(parser, "print how many documents were read, kept and skipped, and the cut-offs; needs -o")


def run(options: Namespace) -> None:
    selection = Selection(
        options.threshold, options.min_threshold, options.percentile, options.buckets, options.bucket_thresholds
    )
    is_sharded = not isinstance(options.output, OutputName)
    if options.scheduler and not is_sharded:
        raise UsageError("--scheduler gives each worker files of its own, so it needs -o FOLDER/")
    if options.overwrite and not is_sharded:
        raise UsageError("--overwrite needs -o FOLDER/, since a single output always replaces the file that it names")
    if options.temp_dir and is_sharded:
        raise UsageError("-o FOLDER/ keeps what it needs in that folder, so it has no use for --temp-dir")
    if options.like and options.split_sentences:
        raise UsageError(f"--like {options.like} scores each document whole, so leave out --split-sentences")
    corpus = shared.text_files(options, options.text, default_field="text")
    scratch = scratch_parent(options.temp_dir, options.output)
    against = shared.load_model(options, options.against) if options.against else None
    scorer = DocumentScorer(shared.load_model(options), against, options.penalty, like=options.like)
    job = _job(options, scorer, selection, corpus)
    with parallel.threads(options.threads), show_progress(options.output != STANDARD_STREAM or not sys.stdout.isatty()):
        totals, cuts = _to_folder(job, corpus, options) if is_sharded else job.to_file(corpus, options.output, scratch)
    if totals["skipped"]:
        warn(f"skipped {counted(totals['skipped'], 'bad record')}")
    if totals["documents"] and not totals["kept"]:
        warn(f"kept none of the {counted(totals['documents'], 'document')}")
    _report(totals, selection, cuts, options.json)


def _job(options: Namespace, scorer: DocumentScorer, selection: Selection, corpus: Corpus) -> FilterJob:
    """A field that the user names replaces any of that name in a record. One with a default name does not."""
    added = {}  # for each option, the name that was given and the default
    if not options.no_scores:
        added["--score-field"] = options.score_field, scorer.name
    if selection.has_buckets:
        added["--bucket-field"] = options.bucket_field, BUCKET_FIELD
    elif options.bucket_field is not None:
        raise UsageError("--bucket-field needs --buckets or --bucket-thresholds")
    text_fields = [each.casefold() for each in corpus.decoding.fields]
    taken = {*text_fields, *(each.partition(".")[0] for each in text_fields)}
    names, protected = {}, {}
    for flag, (given, default) in added.items():
        name = names[flag] = default if given is None else given
        if not name or name.casefold() in taken:
            raise UsageError(f"{flag} needs a name that neither the text nor another added field has, not {name!r}")
        taken.add(name.casefold())
        if given is None:
            protected[name] = flag
    score_field, bucket_field = names.get("--score-field"), names.get("--bucket-field", BUCKET_FIELD)
    return FilterJob(scorer, selection, score_field, options.skip_bad, bucket_field, protected)


def _to_folder(job: FilterJob, corpus: Corpus, options: Namespace) -> tuple[Counter[str], Cuts]:
    from tallygram.filtering.folder_output import filter_shards, plan_shards
    from tallygram.filtering.receipts import Ingredients, make_folder_for, version_of
    from tallygram.filtering.runners import shard_runner

    models = list_data(filter(None, [options.model, options.against]))
    if set(models.paths) - set(models.sizes):
        raise UsageError("-o FOLDER/ must be able to tell whether the model has changed, so give it as a file")
    inputs = corpus.inputs | models.inputs | Inputs.of(options.tokenize)
    shards = plan_shards(corpus, options.text, options.output, inputs, options.overwrite)
    files = [*models.paths, *filter(is_file, map(settings_path, models.paths))]
    addresses = [display_name(path) for path in files if url_of(path)]  # two remote files may have one size and date
    scoring = Ingredients(repr((job.scorer.settings, addresses)), list(map(version_of, files)))
    make_folder_for(shards[0].folder)
    with (
        shard_runner(options.scheduler, [options.output, *map(str, corpus.paths[:1])]) as runner,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("default", TallygramWarning)  # a warning that many shards give is shown once
        return filter_shards(job, shards, scoring, runner)


def _report(totals: Counter[str], selection: Selection, cuts: Cuts, as_json: bool) -> None:
    """The cut-offs that were found have the names of the options that take them."""
    found = {"threshold": [cuts["kept"].score]} if "kept" in cuts else {}
    found |= {"bucket_thresholds": [cuts[name].score for name in BUCKETS[:-1]]} if selection.buckets else {}
    if as_json:
        print(to_json({**totals, **{name: each if each[1:] else each[0] for name, each in found.items()}}))
        return
    if sys.stderr.isatty():
        print(f"Kept {totals['kept']:,} of {counted(totals['documents'], 'document')}", file=sys.stderr)
    if found and all(math.isfinite(score) for each in found.values() for score in each):
        flags = " ".join(f"--{name.replace('_', '-')}={','.join(map(repr, each))}" for name, each in found.items())
        print(f"tallygram: to cut other documents at the same scores, give {flags}", file=sys.stderr)
