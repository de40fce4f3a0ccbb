"""Tables as Markdown, LaTeX, HTML and CSV. In each, a cell's text stays text."""

import csv
import html
import io
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    # At the start of a row, these would be options of the line break before.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_TAG = re.compile(r"<(?=[^\d\s])|&(?=#?\w+;)")


@dataclass(frozen=True, repr=False)
class Table:
    """The first column names the rows. `bold` holds (row, column) pairs."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    bold: Collection[tuple[int, int]] = ()

    def markdown(self) -> str:
        cells = self._cells(_as_markdown, "**{}**".format)
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * widths[0], *("-" * (n - 1) + ":" for n in widths[1:])])
        lines = [
            " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
            for first, *rest in cells
        ]
        note = ["", _as_markdown(self.note)] if self.note else []
        return "\n".join([*(f"| {line} |" for line in lines), *note])

    def latex(self) -> str:
        """A `tabular` that needs the package booktabs."""
        cells = self._cells(
            lambda text: text.translate(_LATEX), r"\textbf{{{}}}".format
        )
        header, *rows = (" & ".join(row) + r" \\" for row in cells)
        return "\n".join(
            [
                f"% {_one_line(self.note)}",
                rf"\begin{{tabular}}{{l{'r' * len(self.header[1:])}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}",
            ]
        )

    def html(self) -> str:
        header, *rows = self._cells(html.escape, "<b>{}</b>".format)
        head = "".join(f"<th>{cell}</th>" for cell in header)
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        # Notebooks would read text between dollar signs as mathematics.
        return (
            '<div class="table tex2jax_ignore mathjax_ignore">'
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            f"<p>{html.escape(self.note)}</p></div>"
        )

    __repr__ = markdown
    _repr_html_ = html

    def _cells(
        self, escape: Callable[[str], str], embolden: Callable[[str], str]
    ) -> list[list[str]]:
        cells = [
            [escape(_one_line(cell)) for cell in row]
            for row in (self.header, *self.rows)
        ]
        for row, column in self.bold:
            cells[1 + row][column] = embolden(cells[1 + row][column])
        return cells


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _as_markdown(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", _one_line(text))
    return _TAG.sub(lambda found: html.escape(found[0]), text)


def as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """For a spreadsheet: text that it would run as a formula gets an apostrophe."""

    def inert(value: Any) -> Any:
        is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]", value)
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    names = list({name: None for row in rows for name in row})
    writer = csv.DictWriter(text, names)
    writer.writeheader()
    writer.writerows({name: inert(value) for name, value in x.items()} for x in rows)
    return text.getvalue()
