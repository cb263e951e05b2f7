"""A table passed as a setting is read by its column names, or rejected."""

import io

import numpy as np
import pandas as pd
import pytest

from domains import Beach, RoverDomain

EXPECTED_POINTS = ((1.5, 20.0), (3.0, 4.0))


def read_csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("y,x\n20,1.5\n4,3\n", {}),
        ("Y (m), X [m] \n20,1.5\n4,3\n", {}),
        (",y,x\n0,20,1.5\n1,4,3\n", {}),
        ("name,y,value,x,\na,20,7,1.5,\nb,4,8,3,\n", {}),
        ("y,x\n20,1.5\n,\n4,3\n,\n", {}),
        ("y,x\n20,1.5\n,\n4,3\n", {"keep_default_na": False}),
        ("y,x\n20,1.5\n4,3\n", {"dtype": str}),
        ("y,x\n20,1.5\n,\n4,3\n", {"dtype_backend": "numpy_nullable"}),
        ("y;x\n20;1,5\n4;3\n", {"sep": ";", "decimal": ","}),
        ("1.5,20\n3,4\n", {"header": None}),
    ],
)
def test_points_are_read_by_column_name(text, options):
    assert RoverDomain(poi_positions=read_csv(text, **options)).poi_positions == EXPECTED_POINTS


def test_records_are_read_by_field_name():
    table = read_csv("y,x\n20,1.5\n4,3\n")
    structured_array = np.genfromtxt(io.StringIO("y,x\n20,1.5\n4,3\n"), delimiter=",", names=True)
    for records in (structured_array, list(table.itertuples()), [row for _, row in table.iterrows()]):
        assert RoverDomain(poi_positions=records).poi_positions == EXPECTED_POINTS


def test_circles_are_read_by_column_name():
    assert RoverDomain(obstacles=read_csv("id,R,y,x\n7,2,3,25\n")).obstacles == ((25, 3, 2),)


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("poi_positions", read_csv("north,east\n20,1\n"), "one column each for x, y"),
        ("poi_positions", read_csv("1,20\n3,4\n"), "one column each"),
        ("poi_positions", read_csv("y;x\n20;1\n"), "one column each"),
        ("poi_positions", read_csv("Site A,\ny,x\n20,1\n"), "one column each"),
        ("poi_positions", read_csv("x,y,x\n1,2,3\n"), "one column each"),
        ("poi_positions", read_csv("x (m),y (ft)\n1,2\n"), "one unit"),
        ("poi_positions", read_csv("x,y\n1,2\n3,4\n").T, "as rows"),
        ("poi_positions", read_csv("x,y\n1,2\n3,\n"), "row 1 of column 'y'"),
        ("poi_positions", read_csv("x;y\n1,5;2\n", sep=";"), "decimal="),
        ("poi_positions", read_csv("name,x,y\na,1,2\nb,3,4\nTotal,4,6\n"), "row of totals"),
        ("obstacles", read_csv("id,x,y\n1,25,3\n"), "x, y, radius"),
        ("failures", read_csv("step,agent\n2,1\n"), "to_numpy"),
    ],
)
def test_ambiguous_table_is_rejected(name, table, message):
    with pytest.raises(ValueError, match=f"{name} .*{message}"):
        RoverDomain(**{name: table})


def test_series_is_read_by_position_only_without_names():
    assert RoverDomain(poi_values=read_csv("value\n7\n8\n")["value"]).poi_values == (7, 8)
    with pytest.raises(ValueError, match="weights .*to_numpy"):
        Beach(minority=0.5, weights=pd.Series({"mixture": 1.0, "capacity": 0.0}))
