"""Results as tables, for a terminal or a notebook. Users' text is never taken as control codes or markup."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

# C0 and C1 controls, line and paragraph separators, and the marks that reverse the direction of text.
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

_WIDTH = 80


def printable(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


@dataclass(frozen=True)
class DisplayTable:
    """A cell is text, a number, or None for an empty one. A heading may have line breaks."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    decimals: Mapping[int, int] = field(default_factory=dict)  # by column; the others have four significant digits

    def __str__(self) -> str:
        from textwrap import fill

        from rich.cells import cell_len, set_cell_size

        headings = [name.split("\n") for name in self.header]
        height = max(map(len, headings))
        lines = [*zip(*([""] * (height - len(each)) + each for each in headings), strict=True), *self._cells()]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        is_text = self._is_text()
        if any(is_text) and (excess := sum(widths) + 2 * len(widths) - 2 - _WIDTH) > 0:
            widest = max(range(len(widths)), key=lambda place: widths[place] * is_text[place])
            widths[widest] = min(widths[widest], max(10, widths[widest] - excess))

        def fitted(cell: str, width: int, text: bool) -> str:
            if cell_len(cell) > width:
                return set_cell_size(cell, width - 1) + "…"
            return set_cell_size(cell, width) if text else " " * (width - cell_len(cell)) + cell

        lines.insert(height, ["-" * width for width in widths])
        body = ["  ".join(map(fitted, line, widths, is_text)).rstrip() for line in lines]
        title, note = fill(printable(self.title), _WIDTH), fill(printable(self.note), _WIDTH, break_on_hyphens=False)
        return "\n".join(filter(None, [title, *body, note]))

    def _repr_html_(self) -> str:
        styles = [' style="text-align:left"' if is_text else "" for is_text in self._is_text()]

        def row(tag: str, cells: Sequence[str]) -> str:
            tagged = (f"<{tag}{style}>{_html(cell)}</{tag}>" for cell, style in zip(cells, styles, strict=True))
            return f"<tr>{''.join(tagged)}</tr>"

        head = row("th", [name.replace("\n", " ") for name in self.header])
        body = "".join(row("td", each) for each in self._cells())
        table = f"<table><caption>{_html(self.title)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{_html(self.note)}</p></div>'

    def _cells(self) -> list[Sequence[str]]:
        decimals = [self.decimals.get(place) for place in range(len(self.header))]
        return [list(map(_cell, row, decimals)) for row in self.rows]

    def _is_text(self) -> list[bool]:
        return [any(isinstance(row[place], str) for row in self.rows) for place in range(len(self.header))]


class Report(ABC):
    """A result that prints as its tables."""

    @abstractmethod
    def tables(self) -> list[DisplayTable]: ...

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())


def shaded_html(words: Sequence[str], bits: Sequence[float], darkest: float) -> str:
    """A sentence whose words are the redder the more bits they have. Pointing at one shows the number."""
    spans = (
        f'<span title="{value:.2f} bits" style="background:rgba(230,70,30,{0.8 * min(max(value / darkest, 0), 1):.2f});'
        f'padding:2px;border-radius:3px">{_html(word)}</span>'
        for word, value in zip(words, bits, strict=True)
    )
    return f'<p class="tex2jax_ignore mathjax_ignore" style="line-height:1.8">{" ".join(spans)}</p>'


def _cell(value: object, decimals: int | None) -> str:
    if isinstance(value, float) and decimals is not None:
        return f"{value:,.{decimals}f}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}" if value < 10**10 else f"{Decimal(value):.1e}"
    if isinstance(value, float):
        return f"{value:,.0f}" if math.isfinite(value) and abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else printable(str(value))


def _html(text: str) -> str:
    from html import escape

    # Notebooks look for mathematics in a run of text, so a mark that could open some gets a run of its own.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escape(printable(text)))
