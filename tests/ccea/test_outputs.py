"""Tables, figures, the report and the command line."""

import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from PIL import Image

import ccea
from ccea import CCEA, Campaign, Results, export
from ccea.cli import main
from domains import RoverDomain
from fitness_shaping import CLEAN, PBRS, D, G
from tests.factories import ROOT

LABELS = ["None", "1", "a/b", "../x", "=1+1", "'=1+1", "<b>", "$x_1$ 50%", "é", "d", "D", "_a|b", ""]
ROVERS = RoverDomain(rovers=3, pois=3, size=12, steps=8, layout_seed="trial")


@pytest.fixture(scope="module")
def special_results(tmp_path_factory):
    root = tmp_path_factory.mktemp("special")
    Campaign({"$a$ <i>": ROVERS}, dict.fromkeys(LABELS, G()), CCEA(generations=3, population=4), 2).run(
        root / "in", workers=1
    )
    return Results.load(root / "in")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return Campaign(ROVERS, [D(), CLEAN()], CCEA(generations=20, population=4), 5).run(tmp_path_factory.mktemp("plain"))


def test_labels_stay_distinct_in_directories_and_tables(special_results, tmp_path):
    assert list(special_results.final["shaping"].unique()) == list(special_results.compare()["method"]) == LABELS
    assert [path.name for path in special_results.folder.parent.iterdir()] == ["in"]
    assert len({path.name.lower() for path in special_results.folder.glob("trials/*")}) == len(LABELS)
    cells = [row["shaping"] for row in csv.DictReader((special_results.folder / "final.csv").read_text().splitlines())]
    assert [cell.removeprefix("'") for cell in cells[::2]] == LABELS and not any(cell.startswith("=") for cell in cells)
    markdown, latex = (export(special_results.compare(), tmp_path / name).read_text() for name in ("t.md", "t.tex"))
    assert r"| \$x\_1\$ 50% |" in markdown and r"| \<b\> |" in markdown and r"| \_a\|b |" in markdown
    assert r"& \$x\_1\$ 50\% &" in latex and r"& \textless{}b\textgreater{} &" in latex
    with pytest.raises(ValueError, match="must end in"):
        export(special_results.final, tmp_path / "t.xlsx")


@pytest.mark.parametrize("plot", ["plot_curves", "plot_final"])
def test_labels_are_escaped_in_figures(special_results, plot, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        getattr(special_results, plot)().savefig(tmp_path / "figure.svg")
    assert {*LABELS[:-1], "$a$ <i>"} <= {element.text for element in ElementTree.parse(tmp_path / "figure.svg").iter()}


def test_report_is_self_contained_and_escapes_labels(special_results):
    texts, tags, parser = [], [], HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(special_results.report().read_text())
    assert {*LABELS[:-1], "$a$ <i>"} <= set(texts)
    assert not {"i", "script", "link"} & {tag for tag, _ in tags}
    assert {attributes["src"][:5] for tag, attributes in tags if tag == "img"} == {"data:"}


def test_csv_escapes_a_formatted_cell_with_a_negative_mean(results, tmp_path):
    domain = results.keys[0].domain
    scores = pd.DataFrame({"label": "published", "task": domain, "seed": range(5), "score": -30 - np.arange(5)})
    path = export(results.with_scores(scores).table(), tmp_path / "table.csv")
    assert list(csv.reader(path.read_text(encoding="utf-8").splitlines()))[-1][-1].startswith("'-32")


@pytest.mark.parametrize("suffix", [".csv", ".md", ".tex"])
@pytest.mark.parametrize("label", ["Method", "method", "self"])
def test_table_allows_any_domain_label(results, label, suffix, tmp_path):
    table = results.relabel(domains={results.keys[0].domain: label}).table()
    text = export(table, tmp_path / f"table{suffix}").read_text(encoding="utf-8")
    assert re.search(rf"Method\W+{label}", text) and "CLEAN" in text and label in str(table)


def test_costs_and_areas_follow_from_the_curves(results):
    curves, trial_columns = results.curves, ["method", "seed"]
    np.testing.assert_allclose(results.final["area"], curves.groupby(trial_columns, sort=False)["score"].mean())
    truncated = results.until(rollouts=80).final
    np.testing.assert_array_equal(
        truncated["score"], curves[curves["rollouts"] <= 80].groupby(trial_columns, sort=False)["score"].last()
    )
    assert results.until(rollouts=81).compare()["missing"].tolist() == [5, 0]
    target_score = results.final["score"].min()
    first_costs = curves[curves["score"] >= target_score].groupby(trial_columns, sort=False)["rollouts"].first()
    assert (
        results.cost_to_reach(target_score)["median"].tolist()
        == first_costs.groupby("method", sort=False).median().tolist()
    )
    assert results.cost_to_reach(1e9)[["reached", "median"]].to_numpy().tolist() == [[0, np.inf]] * 2


@pytest.mark.parametrize("against", ["generation", "rollouts", "seconds"])
def test_curves_are_drawn_on_given_axes(results, against):
    figure = Figure()
    assert results.plot_curves(against, axes=figure.subplots(), trace="score") is figure
    last_point = figure.axes[0].lines[0].get_xydata()[-1]
    assert last_point[0] == pytest.approx(results.select(method="D").final[against].min())
    assert against == "seconds" or last_point[1] == pytest.approx(results.compare()["mean"][0])


def test_command_line(results, tmp_path):
    def run_command(*arguments, exit_code=0):
        invocation = CliRunner().invoke(main, list(map(str, arguments)))
        assert invocation.exit_code == exit_code, invocation.output
        return invocation.output

    assert ccea.__version__ in run_command("--version") and "FOLDER" in run_command("status", "--help")
    assert run_command("status", results.folder).endswith("10 of 10 trials finished\n")
    assert run_command("report", results.folder).strip() == str(results.folder / "report.html")
    assert f"G = {results.final['score'][2]:.6g}" in run_command(
        "replay", results.folder, "--shaping", "D", "--seed", 2
    )
    with Image.open(results.folder / "replay.gif") as animation:
        assert animation.n_frames == 9
    assert "choose from 'D', 'CLEAN'" in run_command("replay", results.folder, "--shaping", "d", exit_code=1)
    assert "not a results directory" in run_command("status", tmp_path, exit_code=1)
    assert run_command("demo", "--out", tmp_path, "--seeds", 2, "--generations", 3).endswith(
        f"{tmp_path / 'report.html'}\n"
    )
    with Image.open(tmp_path / "swarm.gif") as animation:
        assert animation.n_frames == 4


def test_export_keeps_the_labels_of_derived_tables(results, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    scores = results.final.groupby("method")[["score"]]
    assert "| index | score |" in export(results.final[["score"]].describe(), "~/a.md").read_text()
    assert export(scores.agg(["mean", "std"]), "~/b.csv").read_text().startswith('"method","score mean","score std"')
    assert export(scores.mean()["score"], "~/c.md").read_text().startswith("| method | score |")
    assert r"\[1, 2\]" in export(pd.DataFrame({"list": [[1, 2]]}), "~/d.md").read_text()
    results.result().team.save("~/team.npz")
    assert ccea.Team.load("~/team.npz") == results.result().team and len(list(tmp_path.iterdir())) == 5


def test_select_accepts_any_collection(results):
    for seeds in ((0, 1), {0, 1}, np.arange(2), pd.Series([0, 1])):
        assert results.select(seed=seeds).keys == results.select(seed=[0, 1]).keys


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda results: results.select(seed=[]), "seed"),
        (lambda results: results.until(rollouts=np.nan), "rollouts"),
        (lambda results: results.cost_to_reach("5"), "score"),
        (lambda results: results.domain("x"), "no domain 'x'"),
        (lambda results: results.replay().animate("a.gif", frames=2.5), "frames"),
        (lambda results: ccea.sweep(ROVERS, coupling=[]), "coupling"),
        (lambda results: ccea.credit(ROVERS, D(), [results.replay()]), "positions"),
        (lambda results: ccea.demonstrate(results.result().team, ROVERS), "a domain and then a team"),
        (lambda results: ccea.imitate(np.ones((2, 1, 1)), np.ones((2, 1, 1)), hidden=3), "hidden"),
    ],
)
def test_error_names_the_invalid_argument(call, name, results):
    with pytest.raises((TypeError, ValueError), match=name):
        call(results)


def test_sweep_plot_has_a_line_per_method(tmp_path):
    swept = [ccea.sweep(PBRS("approach"), weight=[0.5, 2]), ccea.sweep(PBRS("spread"), weight=[1, 4])]
    results = Campaign(ROVERS, [*swept, PBRS(), G()], CCEA(generations=2, population=4), 2).run(tmp_path)
    figure = results.plot_sweep("weight")
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["PBRS(potential='approach')", "PBRS(potential='spread')", "PBRS", "G"]
    assert [bars.lines[0].get_xdata().tolist() for bars in figure.axes[0].containers] == [[0.5, 2], [1, 4]]


def test_documented_read_csv_call_restores_labels_and_numbers(special_results, tmp_path):
    page = (ROOT / "docs" / "campaigns.md").read_text()
    example = next(block for block in page.split("```") if "read_csv" in block).removeprefix("python")
    table = special_results.select(shaping=LABELS[:-1]).compare()
    path = export(table, tmp_path / "comparison.csv")
    exec(example.replace('"comparison.csv"', repr(str(path))), namespace := {})
    pd.testing.assert_frame_equal(namespace["table"], pd.DataFrame(table), check_dtype=False)
    assert namespace["table"]["p"].dtype == float
