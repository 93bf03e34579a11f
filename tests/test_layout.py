import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_down_the_architecture_pages_list():
    rows = re.findall(r"(?m)^\| (`\w+(?:/|\.py)`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"))
    rank = {name: place for place, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    for path in (ROOT / "src/tallygram").rglob("*.p[yx]*"):
        own = path.relative_to(ROOT / "src/tallygram").parts[0].removesuffix(".py")
        if path.suffix != ".pyc" and not own.startswith("_"):
            for imported in re.findall(r"(?m)^\s*from tallygram(?:\.| import )([a-z]\w*)", path.read_text("utf-8")):
                assert rank[imported] >= rank[own], f"{path} imports {imported}"
