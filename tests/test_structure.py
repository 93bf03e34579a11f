"""Rules that keep the source easy to navigate: small folders, unique names, and tests that mirror the packages."""

import re
from collections import defaultdict

from tests.helpers import PROJECT

SOURCE = PROJECT / "src" / "tallygram"
FILES = [path for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd")]
FOLDERS = {path.parent for path in FILES}


def test_no_folder_but_that_of_the_commands_has_over_thirty_files():
    sizes = {folder.name: sum(path.parent == folder for path in FILES) for folder in FOLDERS}
    assert {name for name, size in sizes.items() if size > 30} <= {"cli"}


def test_each_folder_name_is_used_once():
    assert len({folder.name for folder in FOLDERS}) == len(FOLDERS)


def test_each_class_name_is_used_once():
    modules = defaultdict(set)
    for path in FILES:
        for name in re.findall(r"(?m)^(?:class|cdef class|ctypedef struct) _?(\w+)", path.read_text("utf-8")):
            modules[name].add(path.relative_to(SOURCE).with_suffix("").as_posix())
    # The drop-in module must use the names of KenLM's own module.
    for name in ("Model", "State"):
        modules[name] = {module for module in modules[name] if not module.startswith("kenlm/")}
    assert {name: found for name, found in modules.items() if len(found) > 1} == {}


def test_the_folders_of_tests_mirror_the_packages():
    tests = PROJECT / "tests"
    folders = {path.parent.relative_to(tests) for path in tests.rglob("test_*.py")}
    assert {folder.as_posix() for folder in folders if not (SOURCE / folder).is_dir()} == {"end_to_end"}
