"""Filtering each file into a folder, so that a run which was stopped can go on.

A hidden folder holds up to four files for each output:

    NAME.input    Which input the output belongs to. It is written first, and keeps any other input from replacing it.
    NAME.written  The receipt of the finished output, which is skipped for as long as the receipt still matches.
    NAME.scores   The documents' scores. Percentiles take two passes, and the first one saves these.
    NAME.scored   The receipt of the scores.
"""

import hashlib
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tallygram import __version__
from tallygram.filtering.added_fields import refuse_existing_fields
from tallygram.filtering.job import FilterJob
from tallygram.filtering.receipts import Ingredients, make_once, read_receipt, version_of, write_receipt
from tallygram.filtering.selection import Cuts, read_scores
from tallygram.io import remote
from tallygram.io.files import PathName, display_name, is_file, open_raw
from tallygram.io.listing import data_suffix
from tallygram.io.output import Writer
from tallygram.io.run_files import Inputs
from tallygram.pipeline.runners import Runner
from tallygram.runtime.arrays import Floats
from tallygram.runtime.errors import InputError, OutputError, UsageError
from tallygram.text.corpus import Corpus
from tallygram.text.sources.documents import Documents

_HIDDEN_FOLDER = ".tallygram"


@dataclass(frozen=True)
class FolderFile:
    corpus: Corpus  # of one file
    folder: str
    name: str  # of its output, below the folder
    may_overwrite: bool  # whether its output may replace a file that was not made from its input
    # The first of two passes sets the rest.
    version: str = ""  # of its input
    checksum: int = 0  # of the texts that were scored
    cuts: Cuts | None = None

    @property
    def input(self) -> str:
        return os.fspath(self.corpus.paths[0])

    @property
    def output(self) -> str:
        return self.folder + self.name

    @property
    def origin(self) -> dict[str, str]:
        """What tells its input from other files. A URL's query may choose the file, but may also be a secret."""
        if url := remote.url_of(self.input):
            parts = remote.parse_url(url)
            return {"name": parts.canonical, "query": hashlib.sha256(parts.query.encode()).hexdigest()}
        folder, name = os.path.split(self.input)
        return {"name": os.path.join(os.path.realpath(folder), name)}  # a link such as latest/ may be pointed elsewhere

    def hidden(self, suffix: str) -> str:
        return f"{self.folder}{_HIDDEN_FOLDER}/{self.name}.{suffix}"

    def scores(self) -> Iterator[Floats]:
        with open_raw(self.hidden("scores")) as file:
            yield from read_scores(file)


def plan_shards(
    corpus: Corpus, given: Sequence[str], folder: str, inputs: Inputs, may_overwrite: bool
) -> list[FolderFile]:
    """An output's name is that of its input, below the deepest folder that holds all the `given` names."""
    if stream := next((path for path in corpus.paths if path not in corpus.sizes), None):
        raise UsageError(f"-o FOLDER/ names each output after its file, so it cannot take {display_name(stream)}")
    files = set(corpus.paths)
    roots = [
        os.path.dirname(display_name(name)) if name in files else re.sub(r"[^/]*[*?\[].*", "", display_name(name))
        for name in given
    ]
    root, shards = os.path.commonpath(list(map(os.path.abspath, roots))), dict[str, FolderFile]()
    for each in corpus.each_file():
        [path] = each.paths
        name = os.path.relpath(display_name(path), root).replace(os.sep, "/")
        name += ".csv" * (data_suffix(name) == "xlsx")
        if name in shards:
            raise UsageError(f"two inputs would both be written to {display_name(folder + name)}; give each only once")
        inputs.refuse_overlap(folder + name)
        # A Dask worker may have another working folder.
        path, size = _absolute(path), each.sizes[path]
        one_file = replace(each, paths=[path], sizes={path: size})
        shards[name] = FolderFile(one_file, _absolute(folder).rstrip("/") + "/", name, may_overwrite)
    return list(shards.values())


def _absolute(path: PathName) -> str:
    return remote.url_of(path) or os.path.abspath(path)


def filter_shards(
    job: FilterJob, shards: list[FolderFile], scoring: Ingredients, runner: Runner
) -> tuple[Counter[str], Cuts]:
    """`scoring` describes the models. Returns the totals, of the skipped shards too, and the cuts."""
    decoding = shards[0].corpus.decoding
    reading = replace(decoding, optional=frozenset()), sorted(decoding.optional)  # a set prints in any order
    scoring = scoring.plus((__version__, job.skip_bad, reading))
    runner.run_stage("Checking the folder", _refuse_foreign_output, shards)
    if job.selection.percentiles:
        facts = runner.run_stage("Scoring shards", partial(_save_scores, job, scoring), shards)
        shards = [
            replace(shard, version=version, checksum=checksum)
            for shard, (version, checksum) in zip(shards, facts, strict=True)
        ]
        cuts = job.selection.cuts(lambda: (scores for shard in shards for scores in shard.scores()))
        shards = list(_with_shares_of_ties(shards, cuts))
    else:
        cuts = job.selection.cuts()
    totals = Counter[str]()
    for each in runner.run_stage("Writing shards", partial(_write_shard, job, scoring), shards):
        totals.update(each)
    return totals, cuts


def _refuse_foreign_output(shard: FolderFile) -> None:
    """An output may be replaced only from its own input: the file of the same name, or a local one that was moved."""
    if shard.may_overwrite or not is_file(shard.output):
        return
    match read_receipt(shard.hidden("input")):
        case {"origin": origin} if origin == shard.origin:
            return
        case {"origin": {"name": str(other)}, "version": str(version)}:
            # Only a digest shows that two files are the same. A server may give one size and date for both.
            if not remote.url_of(shard.input) and not remote.has_changed(version, version_of(shard.input)):
                return
            problem = f"was made from another input, {display_name(other)}"
        case _:
            problem = "is there already, with no record of the input that it was made from"
    raise UsageError(
        f"{display_name(shard.output)} {problem}, and the output of {display_name(shard.input)} would replace it. "
        "Choose another folder, or give --overwrite"
    )


def _claim_output(shard: FolderFile) -> str:
    """Record which input the output belongs to, and return the version of that input."""
    version = version_of(shard.input)
    claim = {"origin": shard.origin, "version": version}
    if read_receipt(shard.hidden("input")) != claim:
        _refuse_foreign_output(shard)  # another run may have written it since this one began
        write_receipt(shard.hidden("input"), **claim)
    return version


def _require_claim(shard: FolderFile) -> None:
    if read_receipt(shard.hidden("input")).get("origin") != shard.origin:
        raise OutputError(
            f"another run has begun to write {display_name(shard.output)} from another input; "
            "give each run a folder of its own"
        )


def _with_shares_of_ties(shards: list[FolderFile], cuts: Cuts) -> Iterator[FolderFile]:
    """Each with the ties that are left for it by the shards before, so that they can be written in any order."""
    left = {name: replace(cut) for name, cut in cuts.items()}
    for shard in shards:
        before = {name: cut.ties for name, cut in left.items()}
        for scores in shard.scores():
            for cut in left.values():
                cut.below(scores)
        yield replace(shard, cuts={name: replace(cut, ties=before[name] - cut.ties) for name, cut in left.items()})


def _save_scores(job: FilterJob, scoring: Ingredients, shard: FolderFile) -> tuple[str, int]:
    """Returns the version of the input, and the checksum of the texts that were scored."""

    def write(out: Writer) -> Counter[str]:
        checksum = 0
        for documents, scores in job.scored(shard.corpus):
            out.write(scores.tobytes())
            checksum = _updated_checksum(checksum, documents)
        _require_claim(shard)
        return Counter(checksum=checksum)

    version = _claim_output(shard)
    ingredients = _with_input(scoring, shard, version)
    totals, _ = make_once(shard.hidden("scores"), shard.hidden("scored"), ingredients, write)
    return version, totals["checksum"]


def _write_shard(job: FilterJob, scoring: Ingredients, shard: FolderFile) -> Counter[str]:
    def write(out: Writer) -> Counter[str]:
        if shard.cuts is None:
            totals = job.write(job.scored(shard.corpus), job.selection.cuts(), out, None)
        else:
            totals = job.write(_with_saved_scores(job, shard), shard.cuts, out, None)
        _require_claim(shard)
        return totals

    version = _claim_output(shard) if shard.cuts is None else shard.version
    choices = job.selection, job.score_field, job.bucket_field, job.protected_fields, shard.cuts
    ingredients = _with_input(scoring, shard, version).plus(choices)
    totals, was_there = make_once(shard.output, shard.hidden("written"), ingredients, write)
    totals.update(shards=1, shards_unchanged=was_there)
    return totals


def _with_input(scoring: Ingredients, shard: FolderFile, version: str) -> Ingredients:
    """The version of a remote file tells it only from earlier files at the same address."""
    return scoring.plus(shard.origin if remote.url_of(shard.input) else None, [version])


def _with_saved_scores(job: FilterJob, shard: FolderFile) -> Iterator[tuple[Documents, Floats]]:
    """Ends in an error unless the texts are the ones that were scored, whatever their server says of them."""
    changed = InputError(
        f"{display_name(shard.input)} changed after it was scored; run again once nothing is writing to it"
    )
    _require_claim(shard)
    checksum = 0
    with open_raw(shard.hidden("scores")) as file:
        for documents in shard.corpus.documents(job.skip_bad):
            refuse_existing_fields(documents, job.protected_fields)  # another command may have saved the scores
            scores = np.frombuffer(file.read(np.float64().itemsize * len(documents.texts)), np.float64)
            if len(scores) != len(documents.texts):
                raise changed
            checksum = _updated_checksum(checksum, documents)
            yield documents, scores
    if checksum != shard.checksum:
        raise changed


def _updated_checksum(checksum: int, documents: Documents) -> int:
    """It does not depend on how the documents are divided into batches."""
    return zlib.crc32("\0".join([*documents.texts, ""]).encode(errors="surrogatepass"), checksum)
