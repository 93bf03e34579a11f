"""Filtering each file into a folder, so that a run which was stopped can go on.

Each finished file gets a receipt in a hidden folder, with digests of all that it was made from and of the file itself.
It is skipped only while both still match. Percentiles take two passes: the first saves each shard's scores.
"""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tallygram import __version__
from tallygram.filtering.job import FilterJob
from tallygram.filtering.selection import Cuts, read_scores
from tallygram.io import remote
from tallygram.io.files import PathName, display_name, is_file, open_raw
from tallygram.io.listing import data_suffix
from tallygram.io.output import Writer, open_output
from tallygram.io.run_files import Inputs
from tallygram.pipeline.runners import Runner
from tallygram.runtime.arrays import Floats
from tallygram.runtime.errors import InputError, OutputError, UsageError
from tallygram.runtime.progress import show_progress
from tallygram.text.corpus import Corpus
from tallygram.text.sources.documents import Documents

_HIDDEN_FOLDER = ".tallygram"


@dataclass(frozen=True)
class Shard:
    corpus: Corpus  # of one file
    folder: str
    name: str  # of its output, below the folder
    version: str = ""  # of its text, once the first pass has read that
    cuts: Cuts | None = None

    @property
    def output(self) -> str:
        return self.folder + self.name

    def hidden(self, suffix: str) -> str:
        return f"{self.folder}{_HIDDEN_FOLDER}/{self.name}.{suffix}"

    def scores(self) -> Iterator[Floats]:
        with open_raw(self.hidden("scores")) as file:
            yield from read_scores(file)


def version_of(path: PathName) -> str:
    """A digest of a local file, since its size and time may outlast a change; or what a remote file's server says."""
    if url := remote.url_of(path):
        return remote.version_of(url)
    with open_raw(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plan_shards(corpus: Corpus, given: Sequence[str], folder: str, inputs: Inputs) -> list[Shard]:
    """An output's name is that of its input, below the deepest folder that holds all the `given` names."""
    if stream := next((path for path in corpus.paths if path not in corpus.sizes), None):
        raise UsageError(f"-o FOLDER/ names each output after its file, so it cannot take {display_name(stream)}")
    files = set(corpus.paths)
    roots = [
        os.path.dirname(display_name(name)) if name in files else re.sub(r"[^/]*[*?\[].*", "", display_name(name))
        for name in given
    ]
    root, shards = os.path.commonpath(list(map(os.path.abspath, roots))), dict[str, Shard]()
    for each in corpus.each_file():
        [path] = each.paths
        name = os.path.relpath(display_name(path), root).replace(os.sep, "/")
        name += ".csv" * (data_suffix(name) == "xlsx")
        if name in shards:
            raise UsageError(f"two inputs would both be written to {display_name(folder + name)}; give each only once")
        inputs.refuse_overlap(folder + name)
        # A Dask worker may have another working folder.
        path, size = _absolute(path), each.sizes[path]
        shards[name] = Shard(replace(each, paths=[path], sizes={path: size}), _absolute(folder).rstrip("/") + "/", name)
    return list(shards.values())


def _absolute(path: PathName) -> str:
    return remote.url_of(path) or os.path.abspath(path)


def filter_shards(job: FilterJob, shards: list[Shard], scorer_key: str, runner: Runner) -> tuple[Counter[str], Cuts]:
    """`scorer_key` changes whenever the scores could. Returns the totals, of the skipped shards too, and the cuts."""
    decoding = shards[0].corpus.decoding
    reading = replace(decoding, optional=frozenset()), sorted(decoding.optional)  # a set prints in any order
    key = repr((__version__, scorer_key, job.skip_bad, reading))
    if job.selection.percentiles:
        versions = runner.run_stage("Scoring shards", partial(_save_scores, job, key), shards)
        shards = [replace(shard, version=version) for shard, version in zip(shards, versions, strict=True)]
        cuts = job.selection.cuts(lambda: (scores for shard in shards for scores in shard.scores()))
        shards = list(_with_shares_of_ties(shards, cuts))
    else:
        cuts = job.selection.cuts()
    totals = Counter[str]()
    for each in runner.run_stage("Writing shards", partial(_write_shard, job, key), shards):
        totals.update(each)
    return totals, cuts


def _with_shares_of_ties(shards: list[Shard], cuts: Cuts) -> Iterator[Shard]:
    """Each with the ties that are left for it by the shards before, so that they can be written in any order."""
    left = {name: replace(cut) for name, cut in cuts.items()}
    for shard in shards:
        before = {name: cut.ties for name, cut in left.items()}
        for scores in shard.scores():
            for cut in left.values():
                cut.below(scores)
        yield replace(shard, cuts={name: replace(cut, ties=before[name] - cut.ties) for name, cut in left.items()})


def _save_scores(job: FilterJob, key: str, shard: Shard) -> str:
    """Returns the version of the text that they are for."""

    def write(out: Writer) -> Counter[str]:
        for _, scores in job.scored(shard.corpus):
            out.write(scores.tobytes())
        return Counter()

    version = version_of(shard.corpus.paths[0])
    _make_once(shard.hidden("scores"), shard.hidden("scored"), key + version, write)
    return version


def _write_shard(job: FilterJob, key: str, shard: Shard) -> Counter[str]:
    version = version_of(path := shard.corpus.paths[0])
    if shard.version not in ("", version):
        raise InputError(f"{display_name(path)} changed after it was scored; run again once nothing is writing to it")

    def write(out: Writer) -> Counter[str]:
        if shard.cuts is None:
            return job.write(job.scored(shard.corpus), job.selection.cuts(), out, None)
        return job.write(_with_saved_scores(shard, job.skip_bad), shard.cuts, out, None)

    key += repr((version, job.selection, job.score_field, shard.cuts))
    totals, was_there = _make_once(shard.output, shard.hidden("written"), key, write)
    totals.update(shards=1, shards_unchanged=was_there)
    return totals


def _with_saved_scores(shard: Shard, skip_bad: bool) -> Iterator[tuple[Documents, Floats]]:
    with open_raw(shard.hidden("scores")) as file:
        for documents in shard.corpus.documents(skip_bad):
            yield documents, np.frombuffer(file.read(np.float64().itemsize * len(documents.texts)), np.float64)


def _make_once(path: str, receipt: str, key: str, write: Callable[[Writer], Counter[str]]) -> tuple[Counter[str], bool]:
    """The totals that `write` gives, and whether the file was there already, made from the same key."""
    digest = hashlib.sha256(key.encode()).hexdigest()
    if is_file(receipt) and is_file(path):
        with open_raw(receipt) as file, suppress(ValueError, LookupError, TypeError):  # a damaged receipt is none
            saved = json.load(file)
            if (saved["made_from"], saved["file"]) == (digest, version_of(path)):
                return Counter(saved["totals"]), True
    for name in (path, receipt):
        make_folder_for(name)
    with open_output(path) as out, show_progress(False):
        totals = write(out)
    with open_output(receipt) as out:
        out.write(json.dumps({"made_from": digest, "file": version_of(path), "totals": totals}).encode())
    return totals, False


def make_folder_for(path: str) -> None:
    url = remote.url_of(path)
    if url and not url.startswith("file://"):  # an object store needs none
        return
    folder = os.path.dirname(path.removeprefix("file://"))
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error
