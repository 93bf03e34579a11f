"""The memory and cores that the system allows are read from control groups and from the machine."""

import sys
from types import SimpleNamespace

import pytest

from tallygram.runtime import limits, parallel

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads memory and its limits as Linux reports them")


VERSION_2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"


def version_1(controllers, group="/"):
    return f"31 1 0:27 {group} /sys/fs/cgroup/{controllers} rw - cgroup cgroup rw,{controllers}"


def write_groups(root, membership, mount, files):
    groups = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in {"proc/self/cgroup": membership, "proc/self/mountinfo": mount, **groups}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


@on_linux
@pytest.mark.parametrize(
    ("membership", "mount", "files"),
    [
        ("0::/job/step", VERSION_2, {"job/step/memory.max": "max", "job/memory.max": 300_000_000}),
        ("0::/", VERSION_2, {"memory.max": 400_000_000, "memory.high": 300_000_000, "memory.low": 1}),
        ("3:cpu:/\n2:memory:/box/a", version_1("memory", "/box/a"), {"memory/memory.limit_in_bytes": 300_000_000}),
        ("2:memory:/box/a/b", version_1("memory", "/box/a"), {"memory/b/memory.limit_in_bytes": 300_000_000}),
        ("2:cpuset,memory:/a", version_1("memory,cpuset"), {"memory,cpuset/a/memory.limit_in_bytes": 300_000_000}),
    ],
)
def test_container_limits_count(tmp_path, membership, mount, files):
    write_groups(tmp_path, membership, mount, files)
    assert limits.usable_memory(tmp_path) == 300_000_000


@pytest.mark.parametrize(
    ("membership", "mount", "files", "cores"),
    [
        ("0::/job/step", VERSION_2, {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 3),
        ("0::/", VERSION_2, {"cpu.max": "max 100000"}, None),
        *(
            (
                "4:cpu,cpuacct:/a",
                version_1("cpu,cpuacct"),
                {"cpu,cpuacct/a/cpu.cfs_quota_us": quota, "cpu,cpuacct/a/cpu.cfs_period_us": 100_000},
                cores,
            )
            for quota, cores in [(50_000, 1), (-1, None)]
        ),
    ],
)
@on_linux
def test_cpu_quotas_are_read(tmp_path, membership, mount, files, cores):
    write_groups(tmp_path, membership, mount, files)
    assert limits.cpu_quota(tmp_path) == cores


def test_a_cpu_quota_limits_the_default_threads(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(limits, "cpu_quota", lambda: 3)
    assert (parallel.threads_to_use(None), parallel.threads_to_use(5)) == (3, 5)


def test_the_size_of_a_windows_machine(monkeypatch):
    monkeypatch.setattr(limits, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "psutil", SimpleNamespace(virtual_memory=lambda: SimpleNamespace(total=7 * 10**9)))
    assert limits.usable_memory() == 7 * 10**9
