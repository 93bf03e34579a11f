"""The stubs of compiled modules repeat the public docstrings for editors, and must not drift from the source."""

import ast
import inspect
from pathlib import Path

import pytest

import tallygram as tg
from tallygram.kenlm import _calls
from tallygram.scoring import queries, scorer, states


@pytest.mark.parametrize(
    ("module", "class_name"),
    [
        (queries, "Queries"),
        (scorer, "State"),
        (states, "States"),
        (_calls, "State"),
        (_calls, "FullScoreReturn"),
        (_calls, "ModelCalls"),
    ],
)
def test_a_stub_has_the_docstrings_of_its_compiled_class(module, class_name):
    stub_path = Path(tg.__file__).parent.joinpath(*module.__name__.split(".")[1:])
    stub = ast.parse(stub_path.with_suffix(".pyi").read_text(encoding="utf-8"))
    [stub_class] = [node for node in stub.body if isinstance(node, ast.ClassDef) and node.name == class_name]
    compiled = getattr(module, class_name)
    assert ast.get_docstring(stub_class) == inspect.getdoc(compiled)
    for node in stub_class.body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and not node.decorator_list:
            assert ast.get_docstring(node) is not None
            assert ast.get_docstring(node) == inspect.getdoc(getattr(compiled, node.name))
