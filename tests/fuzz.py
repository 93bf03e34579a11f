"""Feed changed files to our parsers: python tests/fuzz.py SECONDS [MORE SEED FILES...]

Any outcome but a result or a TallygramError is a finding. docs/architecture.md says how to run it under
AddressSanitizer.
"""

import gzip
import json
import os
import random
import struct
import sys
import tempfile
import time
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

import tallygram as tg
from tallygram.counting.counts import trie_of
from tallygram.formats.native.own_files import RECORD_TYPES
from tallygram.io.array_file import ArrayFile
from tests.helpers import quietly, saved, zipf_sentences

LINES = zipf_sentences(60, words=150) + [f"a w{number}" for number in range(70)]
ODD_VALUES = [
    0,
    1,
    -1,
    7,
    64,
    2**31,
    2**40,
    10**30,
    0.5,
    None,
    True,
    "",
    "x",
    "int64",
    "record",
    "uniform",
    [],
    [[]],
    {},
]
ODD_BYTES = [
    b"\0",
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\0\0\0\x80",
    b"\0\0\xc0\x7f",
    b"\0\0\x80\x7f",
    b"\n",
    b" ",
    b"\\",
    b"9" * 12,
    b"<s>",
    b"e99",
]


def seeds():
    """Return the contents of valid model and counts files in every format, for the fuzzer to change."""
    counts = tg.count(LINES, 3)
    model, uniform = quietly(tg.estimate, counts), tg.estimate(counts, "add-k")
    return [
        saved(model),
        saved(uniform),
        saved(model, compact=True),
        saved(quietly(tg.train, zipf_sentences(300, words=150), 4), compact=True),  # This has interpolated orders.
        (Path(__file__).parent / "released" / "1-quantised.tally").read_bytes(),
        saved(model, "m.arpa"),
        saved(model, "m.bin"),
        saved(model, format="kenlm-trie"),
        saved(model, "m.bin", compact=True),
        saved(counts),
        saved(counts, "c.txt"),
    ]


def changed(seed, generator):
    """Return a copy of a seed file with some bytes or a header value changed at random, or with its end cut off."""
    data = bytearray(seed)
    is_ours = data.startswith(b"\x89tally")
    if is_ours and generator.random() < 0.4:
        return with_header(data, lambda header: change_a_value(header, generator))
    start = 28 + struct.unpack_from("<I", data, 20)[0] if is_ours else 0
    start += -start % 4  # Aligning a change must not move it into the header.
    for _ in range(generator.choice([1, 1, 2, 8])):
        at = generator.randrange(start, len(data) if is_ours or generator.random() < 0.6 else 200)
        new = generator.choice([*ODD_BYTES, generator.randbytes(1), generator.randbytes(1), generator.randbytes(4)])
        at -= at % 4 if len(new) == 4 else 0
        data[at : at + len(new)] = new[: len(data) - at]
    if not is_ours:
        return bytes(data[: generator.randrange(len(data))] if generator.random() < 0.05 else data)
    # The checksums are corrected, so that the change reaches the code behind their check.
    columns = ArrayFile.parse(bytes(data), "", RECORD_TYPES).arrays
    return with_header(
        data,
        lambda header: [each.update(crc32=zlib.crc32(columns[each["name"]].tobytes())) for each in header["columns"]],
    )


def with_header(data, change):
    """Return one of our own files with `change` applied to its JSON header, and the header's checksum corrected."""
    end = 28 + struct.unpack_from("<I", data, 20)[0]
    header = json.loads(data[28:end])
    change(header)
    text = json.dumps(header).encode()
    start = bytes(data[:20]) + struct.pack("<II", len(text), zlib.crc32(text)) + text
    return start + bytes(-len(start) % 64) + bytes(data[end + -end % 64 :])


def change_a_value(node, generator):
    """Replace a randomly chosen value, at any depth of a JSON object or list, with one of `ODD_VALUES`."""
    key = generator.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if node[key] and isinstance(node[key], (dict, list)) and generator.random() < 0.8:
        change_a_value(node[key], generator)
    else:
        node[key] = generator.choice(ODD_VALUES)


def use(data, folder, is_mapped=True):
    """Open the data as a model or as counts, run many operations on it, and return whether it opened.

    Unless `is_mapped`, the file is compressed so that it is read into memory. Only then can AddressSanitizer see a read
    past its end.
    """
    path = folder / "input"
    path.unlink(missing_ok=True)
    path.write_bytes(data if is_mapped else gzip.compress(data, 0))
    actions = [
        lambda model: model.score_batch(LINES[::9]),
        lambda model: model.evaluate(LINES[:3]),
        lambda model: (model.predict("a", 5), model.predict("w0", prefix="w"), model.generate(seed=0, max_tokens=3)),
        lambda model: (model.entropy("w0 w1"), model.advance_batch([model.start()] * 2, ["a", "w0"])),
        lambda model: str(tg.explain(model, "w1", "a w0")),
        lambda model: model.check(),
        lambda model: model.save(os.devnull, format="arpa"),
        lambda model: model.save(os.devnull, compact=True),
        lambda model: model.save(os.devnull, format="kenlm-trie"),
        lambda model: tg.prune(model, max_ngrams=300),
    ]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with suppress(tg.TallygramError):
            model = tg.load(path, threads=1)
            for action in actions:
                with suppress(tg.TallygramError):
                    action(model)
            return True
        with suppress(tg.TallygramError):
            counts = tg.load_counts(path, threads=1)
            (counts + counts).save(os.devnull, format="srilm")
            tg.estimate(counts, "stupid-backoff" if trie_of(counts).settings.cut_off else "kneser-ney").score("a w0")
            return True
    return False


def main(seconds, *more):
    """Fuzz for this many seconds, and save one input for each line of code that fails. Return whether any failed."""
    inputs, started, runs, findings = seeds() + [Path(name).read_bytes() for name in more], time.monotonic(), 0, set()
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() - started < float(seconds):
            runs += 1
            data = changed(inputs[runs % len(inputs)], random.Random())
            try:
                use(data, Path(folder), is_mapped=random.random() < 0.5)
            except Exception as error:
                last = error.__traceback__
                while last.tb_next:
                    last = last.tb_next
                if (place := f"{last.tb_frame.f_code.co_filename}:{last.tb_lineno}") not in findings:
                    findings.add(place)
                    Path(f"finding-{len(findings)}").write_bytes(data)
                    print(f"finding-{len(findings)}: {error!r:.120} at {place}", flush=True)
    print(f"{runs} inputs, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
