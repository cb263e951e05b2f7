"""`Results.with_scores`, on tables as spreadsheets save them."""

import io

import pandas as pd
import pytest

from ccea import CCEA, Campaign
from domains import RoverDomain
from fitness_shaping import G

HEADER = "label,task,seed,score\n"
ROWS = "2021,10,0,-3.5\n2021,10,1,4\n"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    domains = dict.fromkeys(["10", "0.50", "é"], RoverDomain(rovers=4, pois=4, size=14, steps=8))
    campaign = Campaign(domains, G(), CCEA(generations=3, population=8), 2)
    return campaign.run(tmp_path_factory.mktemp("results"), workers=1)


def read_table(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize("options", [{}, {"keep_default_na": False}, {"dtype": str}, {"header": None}], ids=str)
@pytest.mark.parametrize(
    "text",
    [
        pytest.param(HEADER + ROWS, id="plain"),
        pytest.param(HEADER + "2021,10,0,-3.5\n,,,\n2021,10,1,4\n,,,\n", id="empty-rows"),
        pytest.param(HEADER + ROWS + " , , , \n", id="whitespace-row"),
        pytest.param("Published scores,,,\n,,,\n" + HEADER + ROWS, id="title-rows"),
        pytest.param(HEADER + ROWS.replace("\n", "\n" + HEADER, 1), id="repeated-header"),
        pytest.param("\ufeffScore, Seed, Task, Label,\r\n−3.5, 0, 10\xa0, 2021,\r\n4, 1.0, 10, 2021,x\r\n", id="typed"),
    ],
)
def test_variants_of_a_table_give_the_same_trials(results, text, options):
    final = results.with_scores(read_table(text, **options)).select(method="2021").final
    assert final[["domain", "seed", "score"]].to_numpy().tolist() == [["10", 0, -3.5], ["10", 1, 4]]


def test_columns_may_be_in_the_index(results):
    table = read_table(HEADER + ROWS).set_index(["label", "seed"])
    assert results.with_scores(table).select(method="2021").final["score"].tolist() == [-3.5, 4]


@pytest.mark.parametrize(("task", "expected"), [("0.50", "0.50"), ("e\u0301", "é")])
def test_task_is_matched_by_value(results, task, expected):
    table = read_table(HEADER + ROWS.replace(",10,", f",{task},"))
    assert set(results.with_scores(table).select(method="2021").final["domain"]) == {expected}


def test_external_scores_have_no_curve_or_costs(results):
    joined = results.select(domain="10").with_scores(read_table(HEADER + ROWS))
    columns = ["area", "generation", "rollouts", "seconds"]
    assert joined.select(method="2021").final[columns].isna().all(axis=None)
    assert joined.select(method="G").final[columns].notna().all(axis=None)
    assert set(joined.curves["method"]) == set(joined.cost_to_reach(1)["method"]) == {"G"}
    assert joined.until(generation=2).select(method="2021").final["score"].isna().all()
    assert joined.compare("area")["missing"].tolist() == [0, 2]
    assert joined.compare()["mean"][1] == 0.25 and joined.plot_curves().axes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "at least one row"),
        (HEADER + "x,10,0,1\n", "lacks seed 1"),
        (HEADER + ROWS + "2021,10,2,1\n", "seed 2 of '10', which the results lack"),
        (HEADER + ROWS + "2021,10,1,1\n", "seed 1 of '10' twice"),
        (HEADER + "x,100,0,1\n", "did you mean '10'"),
        (HEADER + "G,10,0,1\n", "already have a method"),
        (HEADER + "x,10,0.5,1\n", "seed in row 0"),
        (HEADER + "x,10,0,1\n,10,1,2\n", "row 1 of table must have a label"),
        (HEADER + "x,10,0,failed\n", "seed 0 of '10' must be a finite number; got 'failed'"),
        (HEADER + 'x,10,0,"3,5"\n', "decimal="),
        ((HEADER + ROWS).replace(",", ";"), "sep="),
        ("label,task,seed,score,score\nx,10,0,1,2\n", "one column 'score'"),
    ],
)
def test_invalid_tables_are_refused_with_the_cause(results, text, message):
    with pytest.raises(ValueError, match=message):
        results.with_scores(read_table(text))
