"""The memory and the cores that the system lets this process use."""

import math
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit that this process's control groups or `ulimit` set."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.virtual_memory().total)
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [number for path in _memory_limit_files(root) for number in _numbers_in(path)]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (addresses := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            # These limits also count pages that are never touched: those of stacks, and the spare half of arrays.
            limits.append(addresses // 2)
    return min(limits)


@cache  # finding them takes as long as the rest of opening a model
def _memory_limit_files(root: Path) -> list[Path]:
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    return [path for folder in _control_groups("memory", root) for name in names if (path := folder / name).exists()]


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


@cache  # every batch of queries asks
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The cores whose time this process's control groups allow it, rounded up; None if they set no limit."""
    quotas = []
    for folder in _control_groups("cpu", root):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match [number for name in names for number in _numbers_in(folder / name)]:
            case [allowed_time, period]:
                quotas.append(math.ceil(allowed_time / period))
    return min(quotas, default=None)


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's Linux control groups and of those above them, whose limits apply too.

    psutil reads no control group. loky and Dask miss the limits of nested ones, as systemd and Slurm make them.
    """
    try:
        memberships, mounts = (
            os.fsdecode((root / "proc/self" / name).read_bytes()) for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    # Version 1 has a hierarchy for each list of controllers. Version 2 has one for all, with an empty list.
    groups = {
        name: group for names, group in re.findall(r"(?m)^\d+:(.*?):(.*)", memberships) for name in names.split(",")
    }
    cgroup_mount = r"(?m)^\S+ \S+ \S+ (\S+) /(\S*) .* - (cgroup2?) \S+ (\S+)"
    for mounted_group, mount_point, kind, options in re.findall(cgroup_mount, mounts):
        if kind == "cgroup2" or controller in options.split(","):
            group = Path(groups.get("" if kind == "cgroup2" else controller, "/"))
            below = group.relative_to(mounted_group) if group.is_relative_to(mounted_group) else Path()
            yield from (root / mount_point / folder for folder in (below, *below.parents))


def _numbers_in(path: Path) -> list[int]:
    """Those in a control group's file, which may not exist. "max" and -1 mean no limit, and are left out."""
    try:
        return [int(word) for word in path.read_bytes().split() if word.isdigit()]
    except OSError:
        return []
