"""Conversion of the values that users pass as settings (arrays, tables, lists) to their declared types."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import PurePath
from typing import Any, get_args, get_origin

import numpy as np
from pydantic import TypeAdapter, ValidationError

#: Settings of these types use pydantic's lax mode, which converts a string to a path, for example.
_LAX_TYPES = (list, dict, set, frozenset, PurePath, Enum)
#: The columns of a table of points (the first two) or of circles (all three), in the order of a setting's rows.
_COORDINATE_COLUMNS = ("x", "y", "radius")
#: A header with an optional unit, as in "x (m)" or "x [m]". pandas appends ".1" to a repeated header.
_HEADER_PATTERN = re.compile(r"(.*?)\s*(?:[(\[]\s*(.*?)\s*[)\]])?(?:\.\d+)?", re.DOTALL)
TOTAL_PATTERN = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_EMPTY_CELLS = ("", "nan", "none", "<na>", "nat")


def convert_value(annotation: Any, value: Any) -> Any:
    """Return `value` converted to the type `annotation` where possible. Validation reports any other mismatch.

    Raises:
        ValueError: If `value` is a table whose columns cannot be identified, or a dict where none is accepted.
    """
    declared_types = [get_origin(part) or part for part in _iterate_annotations(annotation)]
    if np.ndarray in declared_types and (hasattr(value, "__array__") or isinstance(value, list | tuple)):
        return np.array(value)  # a copy, so that later edits by the caller do not change the setting
    if hasattr(value, "to_numpy") and (type(value) in declared_types or annotation is Any):
        return value.copy()
    builtin_value = _convert_to_builtins(value, annotation)
    if any(isinstance(declared, type) and issubclass(declared, _LAX_TYPES) for declared in declared_types):
        try:
            return TypeAdapter(annotation, config={"arbitrary_types_allowed": True}).validate_python(builtin_value)
        except ValidationError:
            pass  # the validation of the settings class gives the better message
    if isinstance(value, dict) and annotation is not Any and dict not in declared_types:
        raise ValueError("cannot be a dict; pass the value or the settings object itself")
    return builtin_value


def _iterate_annotations(annotation: Any) -> Iterator[Any]:
    """Yield `annotation` and, recursively, its type arguments."""
    yield annotation
    for argument in get_args(annotation):
        yield from _iterate_annotations(argument)


def _find_row_length(annotation: Any) -> int | None:
    """Return the length of the innermost fixed-length tuple in `annotation`, or `None` if it has none."""
    tuples = [get_args(part) for part in _iterate_annotations(annotation) if get_origin(part) is tuple]
    return next((len(arguments) for arguments in reversed(tuples) if ... not in arguments), None)


def _convert_to_builtins(value: Any, annotation: Any) -> Any:
    """Convert tables, series, NumPy values, lists and ranges to nested tuples of Python scalars."""
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):
        if {"x", "y"} <= {parse_header(label)[0] for label in getattr(value, "index", ())}:
            raise ValueError("must have x and y as columns; got them as rows. Pass table.T")
        value = _read_rows(list(value.columns), value.to_numpy().tolist(), annotation)
    elif headers := getattr(getattr(value, "dtype", None), "names", None):  # a structured array, or one record
        rows = _read_rows(headers, np.atleast_1d(value).tolist(), annotation)
        value = rows if np.ndim(value) else rows[0]
    elif hasattr(value, "to_numpy") and hasattr(value, "index") and any(isinstance(key, str) for key in value.index):
        value = next(iter(_read_rows(list(value.index), [value.tolist()], annotation)), ())
    elif isinstance(value, tuple) and {"x", "y"} <= {name.lower() for name in getattr(value, "_fields", ())}:
        if type(value) not in _iterate_annotations(annotation) and _find_row_length(annotation):
            value = next(iter(_read_rows(value._fields, [value], annotation)), ())  # type: ignore[attr-defined]
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if type(value) in (list, tuple, range):
        return tuple(_convert_to_builtins(item, annotation) for item in value)
    return value


def parse_header(header: Any) -> tuple[str, str | None]:
    """Return the lower-case column name of `header`, and its unit if it has one."""
    match = _HEADER_PATTERN.fullmatch(str(header).lstrip("\ufeff").strip())
    assert match is not None
    name = match[1].lower()
    return "radius" if name == "r" else name, match[2]


def _find_column_indices(headers: Sequence[Any], row_length: int | None) -> list[int]:
    """Return the indices of the columns that make up a row. Only a table without names is read by position."""
    if list(headers) == list(range(len(headers))):
        return list(range(len(headers)))
    names, units = zip(*map(parse_header, headers), strict=True)
    column_count = row_length or len(headers)
    expected_names = _COORDINATE_COLUMNS[: max(column_count, 2)]
    advice = "To pass values by position, select them in the required order and call .to_numpy()"
    if column_count != len(expected_names) or any(names.count(name) != 1 for name in expected_names):
        raise ValueError(
            f"is read by name, and must have one column each for {', '.join(expected_names)}; "
            f"got {list(headers)!r:.200}. {advice}"
        )
    indices = [names.index(name) for name in expected_names]
    if len({units[index] for index in indices} - {None}) > 1:
        raise ValueError(f"must have one unit in all columns; got {[headers[index] for index in indices]}")
    return indices


def _read_rows(headers: Sequence[Any], rows: Sequence[Sequence[Any]], annotation: Any) -> list[list[Any]]:
    """Return the non-empty `rows`, each with the columns that `annotation` requires, in the required order."""
    indices = _find_column_indices(headers, _find_row_length(annotation))
    if any(isinstance(cell, str) and TOTAL_PATTERN.fullmatch(cell.strip()) for row in rows for cell in row):
        raise ValueError("must have only data rows; got a row of totals. Remove it from the table")
    is_numeric = str not in _iterate_annotations(annotation)
    return [
        [parse_number(row[index], headers[index], row_index) if is_numeric else row[index] for index in indices]
        for row_index, row in enumerate(rows)
        if not all(map(is_empty, row))
    ]


def is_empty(cell: Any) -> bool:
    """Return whether a table cell is blank or marks a missing value."""
    return str(cell).strip().lower() in _EMPTY_CELLS


def parse_number(cell: Any, header: Any, row_index: int) -> Any:
    """Return `cell`, as a float if it is text. pandas reads a whole column as text if one cell is not a number."""
    message = f"must have a number in row {row_index} of column {header!r}; got {cell!r:.80}"
    if is_empty(cell):
        raise ValueError(message)
    try:
        return float(cell) if isinstance(cell, str) else cell
    except ValueError:
        raise ValueError(f"{message}. See decimal= and thousands= of pandas.read_csv") from None
