"""Export of tables to CSV, Markdown and LaTeX. Labels are escaped, so they are never read as markup or formulas."""

from __future__ import annotations

import csv
import math
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Number, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ccea import files

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_GREEK_LETTER_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon "
    "phi chi psi omega"
)
#: The commands of the characters that pdflatex supports only in math mode. Omicron has no command.
_MATH_COMMANDS = {"±": "pm", "×": "times", "≤": "leq", "≥": "geq", "Δ": "Delta", "Φ": "Phi", "Σ": "Sigma"} | {
    chr(ord("α") + index): name for index, name in enumerate(_GREEK_LETTER_NAMES.split()) if name != "o"
}
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
        "−": "$-$",
        "–": "--",
    }
    | {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"$\\{command}$" for character, command in _MATH_COMMANDS.items()}
)
#: A spreadsheet evaluates text with one of these prefixes. The apostrophe is included to keep the escape reversible.
_FORMULA_PREFIXES = tuple("=+-@'\t\r")
#: The LaTeX headers of `TableCell` columns are wrapped at this many characters.
_HEADER_WIDTH = 14


@dataclass(frozen=True, repr=False)
class TableCell:
    """A formatted result in the table of `Results.table`."""

    #: The text, such as "12.3 ± 0.4".
    text: str
    #: Whether Markdown and LaTeX set it in bold.
    bold: bool = False

    def __repr__(self) -> str:
        return self.text


def _is_missing(value: Any) -> bool:
    import pandas as pd

    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def format_value(value: Any) -> str:
    """Return `value` as text: floats with four significant digits, booleans as yes or no, and NaN as a dash."""
    import pandas as pd

    if _is_missing(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return f"{number:.0f}" if 1e4 <= abs(number) < math.inf else f"{number:.4g}"
    return str(value)


def _has_table_cells(column: Series) -> bool:
    return any(isinstance(value, TableCell) for value in column.iloc[:1])


def _format_rows(table: DataFrame, escape: Callable[[str], str], bold_template: str) -> list[list[str]]:
    """Return the header and the rows as escaped text. `bold_template` contains %s for the text."""

    def format_cell(value: Any) -> str:
        if not isinstance(value, TableCell):
            return escape(format_value(value))
        return (bold_template if value.bold else "%s") % escape(value.text.replace("-", "−"))

    return [[format_cell(value) for value in row] for row in (table.columns, *table.itertuples(index=False, name=None))]


def _find_numeric_columns(table: DataFrame) -> list[bool]:
    return [column.dtype.kind in "iuf" or _has_table_cells(column) for _, column in table.items()]


def _escape_formula(value: Any) -> Any:
    """Return `value`, with an apostrophe in front if a spreadsheet would evaluate its text as a formula."""
    if isinstance(value, Number) or _is_missing(value):
        return value
    return f"'{value}" if str(value).lstrip(" ").startswith(_FORMULA_PREFIXES) else value


def _format_csv(table: DataFrame) -> str:
    escaped = table.rename(columns=_escape_formula)
    for index, (_, column) in enumerate(table.items()):  # by position, since headers may be equal
        if column.dtype.kind == "O":
            escaped.isetitem(index, column.map(_escape_formula))
    return str(escaped.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"))


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.splitlines()))


def _format_markdown(table: DataFrame) -> str:
    header, *rows = _format_rows(table, _escape_markdown, "**%s**")
    alignments = ["--:" if is_numeric else "---" for is_numeric in _find_numeric_columns(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, alignments, *rows))


def _escape_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES).replace(r" $\pm$ ", r"\,$\pm$\,")


def _format_latex(table: DataFrame) -> str:
    cells = _format_rows(table, _escape_latex, r"\textbf{%s}")
    for index, (title, column) in enumerate(table.items()):
        if _has_table_cells(column) and len(lines := textwrap.wrap(title, _HEADER_WIDTH, break_long_words=False)) > 1:
            cells[0][index] = r"\shortstack[r]{" + r"\\".join(map(_escape_latex, lines)) + "}"
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    alignments = "".join("r" if is_numeric else "l" for is_numeric in _find_numeric_columns(table))
    begin = r"\begin{tabular}{@{}" + alignments + "@{}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


_FORMATTERS = {".csv": _format_csv, ".md": _format_markdown, ".tex": _format_latex}


def _flatten_table(table: Any) -> DataFrame:
    """Return `table` with one header row. Its index becomes columns, unless it is an unnamed integer index."""
    import pandas as pd

    frame = pd.DataFrame(table)
    titles = frame.columns.to_flat_index()
    frame.columns = [" ".join(map(str, title)).strip() if isinstance(title, tuple) else str(title) for title in titles]
    has_default_index = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    return frame if has_default_index else frame.reset_index(allow_duplicates=True)


def export(table: DataFrame, path: files.PathLike) -> Path:
    """Write a table to a CSV, Markdown or LaTeX file.

    Args:
        table: A DataFrame or Series. Its index is written too, unless it only numbers the rows.
        path: The output file, whose suffix selects the format: `.csv` with all digits, or `.md` or `.tex` (booktabs)
            with four significant digits. In CSV, text that starts with one of `= + - @ '` gets a leading apostrophe,
            so that spreadsheets do not evaluate it.

    Returns:
        The path of the file.

    Raises:
        ValueError: If `path` has another suffix.

    Example:
        >>> import tempfile, pandas, ccea
        >>> path = ccea.export(pandas.DataFrame({"score": [2 / 3]}), tempfile.mkdtemp() + "/table.md")
        >>> path.read_text().splitlines()[-1]
        '| 0.6667 |'
    """
    path = files.expand_path(path)
    if path.suffix.lower() not in _FORMATTERS:
        raise ValueError(f"path must end in one of {', '.join(_FORMATTERS)}; got {path}")
    files.write_atomically(path, _FORMATTERS[path.suffix.lower()](_flatten_table(table)).encode())
    return path
