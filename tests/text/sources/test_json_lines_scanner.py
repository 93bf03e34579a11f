"""The scanner of JSON Lines agrees with Python's parser on every line that it accepts, and accepts ordinary lines."""

import json
import random

import pytest

from tallygram.text.sources._json_lines import strings_at
from tallygram.text.sources.json_records import DECODER

CHARACTERS = 'ab "\\/\n\t\b\0\x7f\x80é\u07ff\u0800語\uffff\U00010000😀\U0010ffff'
INSERTIONS = [
    *'{}[]",:\\ \t0-+.eEu',
    "\\ud83d",
    "\\ude00",
    "\\u00E9",
    '"text":',
    '"t\\u0065xt":"b",',
    '"text":1,',
    "nul",
]


def any_value(chance, depth=0):
    text = "".join(chance.choices(CHARACTERS, k=chance.randrange(6)))
    values = [
        text,
        text,
        chance.randrange(-20, 20),
        chance.random() * 10.0 ** chance.randrange(-30, 30),
        True,
        False,
        None,
    ]
    if depth < 2:
        values.append([any_value(chance, depth + 1) for _ in range(chance.randrange(3))])
        values.append({key: any_value(chance, depth + 1) for key in chance.sample(["text", "meta", "tex", ""], 2)})
    return chance.choice(values)


def parsed(line, keys):
    try:
        value = DECODER.decode(line)
        for key in keys:
            value = value[key]
        return [value.encode().decode()]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


@pytest.mark.parametrize("keys", [["text"], ["meta", "text"]])
def test_the_scanner_agrees_with_the_parser(keys):
    chance, lines, texts = random.Random(0), [], []
    accepted = refused = 0
    for _ in range(1500):
        texts.append("".join(chance.choices(CHARACTERS, k=chance.randrange(8))))
        record = texts[-1]
        for key in reversed(keys):
            record = {"texts": any_value(chance), key: record, "id": any_value(chance)}
        separators = chance.choice([(",", ":"), (" ,\t", " : ")])
        lines.append(json.dumps(record, ensure_ascii=chance.random() < 0.5, separators=separators))
        for _ in range(10):
            at = chance.randrange(len(lines[-1]))
            changed = lines[-1][:at] + chance.choice(["", *INSERTIONS]) + lines[-1][at + chance.randrange(3) :]
            if (found := strings_at(f"{changed}\n".encode(), keys)) is None:
                refused += 1
            else:
                accepted += 1
                assert found == parsed(changed, keys), changed
    assert strings_at("".join(f"{line}\n" for line in lines).encode(), keys) == texts
    assert min(accepted, refused) > 1000


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"meta": {"text": "a"}, "meta": {"text": "b"}}', ["b"]),
        ('{"meta": {"text": "a"}, "meta": {}}', None),
        ('{"meta": {"text": "a", "text": null}}', None),
        ('{"meta": [{"text": "a"}]}', None),
        ('{"meta": {"text": "a"}}, {"meta": {"text": "b"}}', None),
        ('{"meta": {"text": "a"},\n"id": 1}', None),
        ('{"meta": {"text": "a"}, "deep": ' + "[" * 100_000, None),
    ],
    ids=range(7),
)
def test_repeated_keys_and_odd_shapes(line, expected):
    assert strings_at(f"{line}\n".encode(), ["meta", "text"]) == expected
