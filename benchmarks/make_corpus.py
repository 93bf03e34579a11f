"""Make the benchmark's corpus, about 22 million tokens of English, from the documents in ten Debian 12 packages.

It needs apt-get, with its lists updated, and dpkg-deb. Nothing is installed. The documents keep their own licences.
"""

import argparse
import gzip
import html
import random
import re
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

# Each package, and the names of the files that hold its text.
_PACKAGES = {
    "dict-gcide": "*.dict.dz",
    "dict-wn": "*.dict.dz",
    "dict-foldoc": "*.dict.dz",
    "linux-doc-6.1": "*.rst.gz",
    "python3.11-doc": "*.rst.txt",
    "perl-doc": "*.pod",
    "postgresql-doc-15": "*.html",
    "sword-comm-tdavid": "*.?zz",
    "sword-comm-mhcc": "*.?zz",
    "sword-text-web": "*.?zz",
}
_BLANK_LINE_OR_FULL_STOP = re.compile(r"\n\s*\n|(?<=[a-z]{2}[.?!])\s+")
_BEFORE_A_HEADWORD_OR_SENSE = re.compile(r"\n(?=\S)|\n +(?=(?:[a-z]+ )?\d+:)")
_WORD_OR_MARK = re.compile(r"\w+(?:'\w+)?|[,.;:?!()]")
_SENTENCE_TOKENS = range(3, 201)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets train.txt, its first tenth as small.txt, and test.txt")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    distinct: dict[str, None] = {}
    for package, pattern in _PACKAGES.items():
        for document in package_documents(package, pattern):
            distinct.update(dict.fromkeys(_sentences(document)))
    sentences = list(distinct)
    random.Random(0).shuffle(sentences)
    held_out = len(sentences) // 10
    ends = {
        "test": (0, held_out),
        "train": (held_out, None),
        "small": (held_out, held_out + (len(sentences) - held_out) // 10),
    }
    for name, (start, stop) in ends.items():
        with open(folder / f"{name}.txt", "w", encoding="utf-8") as out:
            out.writelines(f"{sentence}\n" for sentence in sentences[start:stop])


def _sentences(document: str) -> Iterator[str]:
    candidates = (_WORD_OR_MARK.findall(part.lower()) for part in _BLANK_LINE_OR_FULL_STOP.split(document))
    return (" ".join(tokens) for tokens in candidates if len(tokens) in _SENTENCE_TOKENS)


def package_documents(package: str, pattern: str) -> Iterator[str]:
    """Download a Debian package, and yield the text of its files whose names match the pattern."""
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(["apt-get", "-qq", "download", package], cwd=name, check=True)
        [archive] = Path(name).glob("*.deb")
        subprocess.run(["dpkg-deb", "--extract", archive, name], check=True)
        for file in sorted(Path(name).rglob(pattern)):
            if file.is_symlink() or not file.is_file() or "translations" in file.parts:
                continue
            if package.startswith("sword"):
                yield from map(_without_tags, _sword_blocks(file))
            elif file.suffix == ".html":
                yield _without_tags(file.read_text(encoding="utf-8", errors="replace"))
            else:
                with (gzip.open if file.suffix in (".gz", ".dz") else open)(file, "rb") as stream:
                    text = stream.read().decode(errors="replace")
                yield _BEFORE_A_HEADWORD_OR_SENSE.sub("\n\n", text) if package == "dict-wn" else text


def _sword_blocks(file: Path) -> Iterator[str]:
    """A SWORD module is compressed in blocks. The file whose name ends in s has each one's offset and two sizes."""
    content = file.read_bytes()
    for offset, stored_size, _ in struct.iter_unpack("<3I", file.with_suffix(file.suffix[:-1] + "s").read_bytes()):
        if stored_size:
            yield zlib.decompress(content[offset : offset + stored_size]).decode(errors="replace")


def _without_tags(markup: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", " ", markup))


if __name__ == "__main__":
    main()
