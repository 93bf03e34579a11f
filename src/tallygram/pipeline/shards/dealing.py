"""Dealing a corpus out to a cluster's tasks, each of which gets about as much to read."""

from collections.abc import Iterator
from dataclasses import replace

from tallygram.io import remote
from tallygram.io.files import PathName
from tallygram.io.run_files import Inputs
from tallygram.pipeline.worker_paths import worker_paths
from tallygram.text.corpus import Corpus
from tallygram.text.sources.shares import shares_of

# Each task lists its own words, so small tasks repeat much work. The size does not depend on the workers, so that a
# stopped run can resume on others.
LEAST_TASK_BYTES = 16 * 10**6
_MOST_TASK_BYTES = 256 * 10**6
_MANY_TASKS = 200
_OPENING_BYTES = 4000  # opening a file takes about as long as reading so much


def deal(corpus: Corpus) -> tuple[Corpus, list[Corpus]]:
    """What only this process can read, such as pipes, sentences and URLs with its credentials, and then the tasks."""
    sizes = {path: size for path, size in corpus.sizes.items() if not remote.url_of(path)}
    rest = replace(corpus, paths=[path for path in corpus.paths if path not in sizes], inputs=Inputs())
    local_paths = [path for path in corpus.paths if path in sizes]
    files = [(name, sizes[path]) for path, name in zip(local_paths, worker_paths(local_paths), strict=True)]
    task_bytes = min(max(sum(size for _, size in files) // _MANY_TASKS, LEAST_TASK_BYTES), _MOST_TASK_BYTES)
    return rest, list(_tasks(replace(rest, paths=[], sizes={}), files, task_bytes))


def _tasks(empty: Corpus, files: list[tuple[str, int]], task_bytes: int) -> Iterator[Corpus]:
    group, held = list[tuple[PathName, int]](), 0
    for number, (path, size) in enumerate(files, 1):
        if size > 1.5 * task_bytes and (shares := shares_of(path, empty.decoding, task_bytes)):
            yield from (replace(empty, paths=[path], share=share) for share in shares)
        else:
            group.append((path, size))
            held += size + _OPENING_BYTES
        if group and (held >= task_bytes or number == len(files)):
            yield replace(empty, paths=[path for path, _ in group], sizes=dict(group))
            group, held = [], 0
