"""Conversion of lists, tables and NetworkX graphs to the rows of `RoadNetwork`'s settings."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from domains.conversion import TOTAL_PATTERN, is_empty, parse_header, parse_number

#: For each column, its accepted headers in order of preference, in lower case and without separators.
_SOURCE = ("source", "from", "fromnode", "initnode", "tail", "u", "origin", "start")
_TARGET = ("target", "to", "tonode", "termnode", "head", "v", "destination", "end")
_EDGE_COLUMNS = {
    "source": _SOURCE,
    "target": _TARGET,
    "time": ("time", "freeflowtime", "traveltime", "weight"),
    "slope": ("slope",),
    "power": ("power", "beta"),
    "capacity": ("capacity",),
    "alpha": ("alpha", "b"),
}
_TRIP_COLUMNS = {"origin": _SOURCE, "destination": _TARGET, "vehicles": ("vehicles", "demand", "flow", "trips")}
_POSITION_COLUMNS = {
    "node": ("node", "nodeid", "id", "name"),
    "x": ("x", "lon", "longitude"),
    "y": ("y", "lat", "latitude"),
}
#: The default coefficients of the Bureau of Public Roads function, time · (1 + alpha · (load / capacity) ^ power).
_BPR_ALPHA, _BPR_POWER = 0.15, 4
MAX_POWER = 6

Rows = tuple[tuple[Any, ...], ...]


class _Row:
    """The cells of one row by column name, with the headers for error messages."""

    def __init__(self, index: int, cells: dict[str, tuple[Any, Any]]) -> None:
        self.index, self._cells = index, cells

    def __contains__(self, column: str) -> bool:
        return column in self._cells and not is_empty(self._cells[column][1])

    def get_node(self, column: str) -> str:
        """Return a node's name as text, so that 7, 7.0 and "7" are one node."""
        header, cell = self._cells[column]
        if not str(cell).strip() or (not isinstance(cell, str) and is_empty(cell)):
            raise ValueError(
                f"must have a node in row {self.index} of column {header!r}; got {cell!r}. For a node that is called "
                f"NA, see keep_default_na= of pandas.read_csv"
            )
        return format_node(cell)

    def get_number(self, column: str, default: float | None = None) -> Any:
        """Return a cell as a number, or `default`, if there is one, for a missing cell."""
        if default is not None and column not in self:
            return default
        header, cell = self._cells[column]
        number = parse_number(cell, header, self.index)
        if column not in ("x", "y") and not number >= 0:
            raise ValueError(f"must have at least 0 in row {self.index} of column {header!r}; got {number!r}")
        return number

    def get_unit(self, column: str) -> str | None:
        """Return the unit in a column's header, if it has one."""
        return parse_header(self._cells[column][0])[1]


def format_node(node: Any) -> str:
    """Return the name of a node."""
    node = node.item() if hasattr(node, "item") else node
    return str(int(node) if isinstance(node, float) and node.is_integer() else node).strip()


def is_graph(value: Any) -> bool:
    """Return whether `value` has the interface of a NetworkX graph."""
    return hasattr(value, "is_directed") and hasattr(value, "edges")


def _match_headers(row: Mapping[Any, Any], columns: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[Any, Any]]:
    headers: dict[str, list[Any]] = {}
    for header in row:
        headers.setdefault(re.sub(r"[\W_]", "", parse_header(header)[0]), []).append(header)
    cells = {}
    for column, names in columns.items():
        if matches := next((headers[name] for name in names if name in headers), None):
            if len(matches) > 1:
                raise ValueError(f"must have one column for {column}; got {matches}")
            cells[column] = matches[0], row[matches[0]]
    return cells


def _list_rows(table: Any) -> Iterable[Any]:
    """Return the rows of `table`: mappings if it has headers, and otherwise sequences."""
    if hasattr(table, "columns") and hasattr(table, "to_numpy"):
        if any(getattr(getattr(table, "index", None), "names", ())):
            table = table.reset_index()
        headers, rows = list(table.columns), list(zip(*(table[name].to_list() for name in table.columns), strict=True))
        return rows if headers == list(range(len(headers))) else [dict(zip(headers, row, strict=True)) for row in rows]
    if field_names := getattr(getattr(table, "dtype", None), "names", None):
        return [dict(zip(field_names, row, strict=True)) for row in table.reshape(-1).tolist()]
    if isinstance(table, str | PathLike | Mapping) or not isinstance(table, Iterable):
        raise ValueError(f"must be a list of rows, or a table such as pandas.read_csv returns; got {table!r:.80}")
    return table.tolist() if hasattr(table, "tolist") else table


def _read_rows(table: Any, columns: Mapping[str, tuple[str, ...]], lengths: tuple[int, ...]) -> list[_Row]:
    """Return the non-empty rows. One without headers has one of `lengths`, and the order of `columns`."""
    rows, names = [], list(columns)
    for index, row in enumerate(_list_rows(table)):
        row = row._asdict() if hasattr(row, "_asdict") else row
        if isinstance(row, Mapping):
            cells = _match_headers(row, columns)
            if missing := next((name for name in names[:3] if name not in cells), None):
                raise ValueError(
                    f"must have a column for {missing}, named one of {', '.join(columns[missing])}; got "
                    f"{list(row)!r:.200} in row {index}"
                )
        elif not isinstance(row, str) and hasattr(row, "__len__") and len(row) in lengths:
            cells = {name: (name, cell) for name, cell in zip(names, row, strict=False)}
        else:
            raise ValueError(f"must have rows of ({', '.join(names[: lengths[0]])}); got {row!r:.80} in row {index}")
        if any(isinstance(cell, str) and TOTAL_PATTERN.fullmatch(cell.strip()) for _, cell in cells.values()):
            raise ValueError(f"must have only data rows; got totals in row {index}. Remove it from the table")
        if not all(is_empty(cell) for _, cell in cells.values()):
            rows.append(_Row(index, cells))
    return rows


def _convert_edge(row: _Row) -> tuple[Any, ...]:
    nodes, time = (row.get_node("source"), row.get_node("target")), row.get_number("time")
    if ("slope" in row) == ("capacity" in row):
        actual = "both" if "slope" in row else "neither"
        raise ValueError(f"must have either a slope or a capacity; got {actual} in row {row.index}, for {nodes}")
    power = row.get_number("power", 1 if "slope" in row else _BPR_POWER)
    if power not in range(1, MAX_POWER + 1):
        raise ValueError(f"must have an integer power in [1, {MAX_POWER}]; got {power!r} in row {row.index}")
    if "slope" in row:
        return *nodes, time, row.get_number("slope"), power
    if not (capacity := row.get_number("capacity")) > 0:
        raise ValueError(f"must have a positive capacity; got {capacity!r} in row {row.index}")
    try:
        return *nodes, time, time * row.get_number("alpha", _BPR_ALPHA) * float(capacity) ** -power, power
    except OverflowError:
        raise ValueError(f"must have a finite slope; got {capacity=} and {power=} in row {row.index}") from None


def read_edges(edges: Any) -> Rows:
    """Return rows of (source, target, time, slope, power). An undirected graph gives an edge in each direction."""
    if is_graph(edges):
        directed_edges = edges.to_directed(as_view=True).edges(data=True)
        edges = [attributes | {"source": source, "target": target} for source, target, attributes in directed_edges]
    elif isinstance(edges, Iterable) and type(edges).__name__.endswith("DataView"):
        raise ValueError("must be the NetworkX graph itself, which records whether it is directed; got its edges")
    return tuple(map(_convert_edge, _read_rows(edges, _EDGE_COLUMNS, (4, 5))))


def read_trips(trips: Any) -> Rows:
    """Return rows of (origin, destination, vehicles), without those of 0 vehicles. A dict has pairs as keys."""
    if isinstance(trips, Mapping) and all(isinstance(pair, tuple) for pair in trips):
        trips = [(*pair, vehicles) for pair, vehicles in trips.items()]
    return tuple(
        (row.get_node("origin"), row.get_node("destination"), vehicles)
        for row in _read_rows(trips, _TRIP_COLUMNS, (3,))
        if (vehicles := row.get_number("vehicles")) != 0
    )


def read_positions(positions: Any) -> Rows:
    """Return rows of (node, x, y). A dict maps each node to its (x, y), as NetworkX's layouts do."""
    if isinstance(positions, Mapping):
        positions = [
            (node, *point) if isinstance(point, Iterable) else (node, point) for node, point in positions.items()
        ]
    rows = _read_rows(positions, _POSITION_COLUMNS, (3,))
    if rows and len(units := {rows[0].get_unit("x"), rows[0].get_unit("y")} - {None}) > 1:
        raise ValueError(f"must have one unit for x and y; got {sorted(map(str, units))}")
    return tuple((row.get_node("node"), row.get_number("x"), row.get_number("y")) for row in rows)


def get_graph_positions(graph: Any) -> dict[Any, Any]:
    """Return each node's attribute `pos`, or its `x` and `y`. The result is empty unless all nodes have them."""
    points = {node: data.get("pos", (data.get("x"), data.get("y"))) for node, data in graph.nodes(data=True)}
    is_complete = all(
        not isinstance(p, str) and len(p) == 2 and p[0] is not None and p[1] is not None for p in points.values()
    )
    return points if is_complete else {}
