"""The workflow of a paper: tuning, evaluation on other domains, tables, figures and exported teams."""

import shutil
import subprocess
from itertools import combinations

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import stats

import ccea
from ccea import CCEA, Campaign, Dense, Method, Recurrent, Table, Team
from ccea.tables.paper_table import make_paper_table
from domains import AgentType, Beach, ConstantAction, RoverDomain
from fitness_shaping import PBRS, D, G
from tests.factories import assert_matches_direct_runs

ROVERS = RoverDomain(rovers=4, pois=4, size=14, steps=8, layout_seed="trial")
SHORT_LEARNER = CCEA(generations=6, population=8)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    methods = {"G": G(), "custom": Method(D(), SHORT_LEARNER.replace(hidden=(3,)))}
    campaign = Campaign({"rovers": ROVERS}, methods, SHORT_LEARNER, 4, {"constant": ConstantAction()})
    assert [cell[1:] for cell in campaign.cells[:2]] == [("G", "CCEA"), ("custom", "custom")]
    campaign_results = campaign.run(tmp_path_factory.mktemp("pilot"), workers=1)
    assert_matches_direct_runs(campaign, campaign_results)
    return campaign_results.relabel({"G / CCEA": "G"})


def test_tune_selects_the_best_candidate_resumes_and_reserves_its_seeds(tmp_path):
    space = {"mutation_scale": stats.loguniform(0.01, 3), "shaping.weight": [0.1, 5]}
    arguments = ROVERS, [G(), PBRS()], SHORT_LEARNER, space, tmp_path
    ccea.tune(*arguments, candidates=2, seeds=2, workers=1)
    tuned = ccea.tune(*arguments, candidates=4, seeds=2, workers=2)
    final = ccea.Results.load(tmp_path).final
    assert len(final) == 16 and final.seed.min() == 10**6 and list(tuned) == ["G", "PBRS"]
    for label, method in tuned.items():
        best = final[final.shaping.str.startswith(f"{label}:")].groupby("shaping").score.mean().max()
        runs = [method.learner.run(ROVERS, method.shaping, seed=seed).score for seed in method.tuning_seeds]
        assert np.mean(runs) == pytest.approx(best)
    with pytest.raises(ValueError, match="tuned on seed 1000001"):
        Campaign(ROVERS, tuned, seeds=[0, 10**6 + 1])
    for space, message in [
        ({"population": [8, 16]}, "budget in rollouts"),
        ({"update.population": [8, 16]}, "budget in rollouts"),
        ({"update.sigma": [1]}, "as an object"),
        ({"shaping.wieght": [1]}, "none of the methods"),
        ({"survival": (0.1, 0.5)}, "list of values"),
    ]:
        with pytest.raises(ValueError, match=message):
            ccea.tune(ROVERS, G(), SHORT_LEARNER, space, tmp_path)


def test_results_evaluate_matches_ccea_evaluate(results):
    tasks = {"same": ROVERS, "more": ROVERS.replace(rovers=7, layout_seed=0, randomize=True)}
    tested = results.evaluate(tasks, episodes=20)
    assert set(tested.final.trained_on) == {"rovers"} and list(tested.table().index) == ["G", "custom", "constant"]
    np.testing.assert_allclose(
        tested.select(domain="same").final[["score", "share"]], results.final[["score", "share"]]
    )
    for key in results.keys:
        team = results.team_of(key)
        team = team.resized(7) if isinstance(team, Team) else team
        expected = ccea.evaluate(tasks["more"], [team], episodes=20, seed=key.seed).scores[0]
        assert tested.result(**key._replace(domain="more")._asdict()).score == pytest.approx(expected)
    assert tested.replay(domain="more").positions.shape[1] == 7 and tested.plot_final().axes
    assert set(tested.evaluate(ROVERS, episodes=1).final.trained_on) == {"rovers"}
    with pytest.raises(ValueError, match="no curves"):
        tested.plot_curves()
    with pytest.raises(ValueError, match="4 sectors.*6 sectors"):
        results.evaluate(ROVERS.replace(sectors=6))


@pytest.mark.parametrize("changes", [{"steps": 10**8}, {"steps": 10**6, "rovers": 100}], ids=str)
def test_evaluate_refuses_a_record_above_the_memory_limit(results, changes):
    with pytest.raises(ValueError, match="above the limit"):
        results.select(method="G").evaluate(ROVERS.replace(**changes))


def test_teams_are_resized_per_agent_type(tmp_path):
    def make_typed_domain(count_a, count_b):
        return RoverDomain(agent_types=[AgentType("a", count_a), AgentType("b", count_b)], steps=3)

    trained = Campaign(make_typed_domain(2, 1), G(), SHORT_LEARNER, 1).run(tmp_path, workers=1)
    resized = trained.evaluate(make_typed_domain(3, 2)).result().team
    expected = trained.result().team.genomes[[0, 1, 0, 2, 2]]
    np.testing.assert_array_equal(resized.genomes, expected)
    trained.result().team.save(tmp_path / "team")
    team = Team.load(tmp_path / "team")
    search = CCEA(initial=team).trial(make_typed_domain(3, 2), G(), 0).search
    np.testing.assert_array_equal(search.team.genomes, expected)
    assert search.team.types == ("a", "a", "a", "b", "b")
    with pytest.raises(ValueError, match="members have the types"):
        ccea.rollout(make_typed_domain(1, 2), team)
    with pytest.raises(ValueError, match="inputs have sensed="):
        trained.evaluate(RoverDomain(agent_types=[AgentType("b", 1), AgentType("a", 2)], steps=3))
    with pytest.raises(ValueError, match="with of_members"):
        CCEA(initial=Team(team.genomes, (12, 6, 2))).run(make_typed_domain(3, 2))


@pytest.mark.slow
def test_campaign_estimate_approximates_the_run(tmp_path):
    campaign = Campaign(RoverDomain(), [G(), D()], CCEA(generations=1500), 2)
    estimate, campaign_results = campaign.estimate(workers=1), campaign.run(tmp_path, workers=1)
    stored_bytes = sum(path.stat().st_size for path in tmp_path.rglob("*.npz"))
    assert estimate.disk_bytes == pytest.approx(stored_bytes, rel=0.3) and "4 trials" in str(estimate)
    assert estimate.seconds > 0.1 * campaign_results.final.seconds.sum()


def test_paper_table_marks_the_best_and_compiles(tmp_path):
    noise = np.random.default_rng(0).normal(size=(3, 2, 10))
    scores = noise * [[0.01], [30]] + [
        [[0.5], [-900]],
        [[0.501], [-500]],
        [[0.3], [-2000]],
    ]  # (methods, domains, seeds)
    rows = [(f"m{m}", f"t{t}", seed, "finished", score) for (m, t, seed), score in np.ndenumerate(scores)]
    final = pd.DataFrame(rows, columns=["method", "domain", "seed", "status", "score"])
    final = final.replace({"m0": "σ & 50%_", "t1": "a long title, in two lines"})
    table = make_paper_table(final, "score", 0.95, False)
    assert table.map(lambda cell: cell.bold).to_numpy().tolist() == [[True, False], [True, True], [False, False]]
    assert str(table.iloc[2, 0]).startswith("0.30") and "." not in str(table.iloc[2, 1])
    assert make_paper_table(final, "score", 0.95, True).iloc[2, 1].bold
    assert "**0.50" in ccea.export(table, tmp_path / "table.md").read_text()
    assert r"$\sigma$ \& 50\%\_ & \textbf{0.50" in ccea.export(table, tmp_path / "table.tex").read_text()
    if shutil.which("pdflatex"):
        page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
        subprocess.run(["pdflatex", "-halt-on-error", page], cwd=tmp_path, check=True, capture_output=True)


def test_figures_use_the_width_fonts_labels_and_default_trace(results, tmp_path):
    renamed = results.relabel({"custom": "ours", "constant": "idle"}, {"rovers": "Rovers"})
    figure = renamed.plot_curves(width="column")
    figure.savefig(tmp_path / "curves.pdf")
    assert figure.get_figwidth() == 3.3 and b"Type3" not in (tmp_path / "curves.pdf").read_bytes()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["ours", "idle", "G"]
    assert figure.axes[0].get_title("left") == "Rovers" and figure.axes[0].get_ylabel() == "share (mean)"
    assert figure.axes[0].lines[0].get_ydata()[-1] == pytest.approx(results.select(method="custom").final.share.mean())
    assert len(renamed.plot_profiles().axes[0].lines) == 3
    page = renamed.report(tmp_path / "report.html").read_text()
    assert page.count("image/gif") == 3 and "to compare ours and G on RoverDomain(" in page and "on 4 seeds" in page


def test_a_metric_is_traced_for_the_best_team():
    result = SHORT_LEARNER.replace(traces=["share"]).run(ROVERS)
    np.testing.assert_allclose(
        result.traces["share"], result.curve / ROVERS.replace(layout_seed=0).max_score, rtol=1e-5
    )


def test_poi_value_labels_do_not_overlap():
    figure = ccea.rollout(RoverDomain(pois=30), ConstantAction()).plot()
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) > 24 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("policy", "domain"),
    [
        (Dense((7, 3)), ROVERS),
        (Dense((), ranges=[(-1, 3)] * 8, nearest_first=[(0, 3)]), ROVERS),
        (Recurrent(5), ROVERS),
        ((Recurrent(2), Dense(activation="relu"), Recurrent(4), Recurrent(2)), ROVERS),
        (Dense(samples=True), Beach(agents=3)),
        (Table.of(Beach(agents=3)), Beach(agents=3)),
    ],
)
def test_onnx_actions_match_the_team(policy, domain, tmp_path):
    team, spec = CCEA(generations=1, policy=policy).run(domain).team, domain.spec
    team.to_onnx(path := tmp_path / "team.onnx")
    onnx.checker.check_model(path, full_check=True)
    session, state = onnxruntime.InferenceSession(path), team.new_state()
    feed = {"state": state.copy()} if state.size else {}
    for step, observations in enumerate(
        np.random.default_rng(0).normal(size=(20, spec.agents, spec.inputs)).astype("f")
    ):
        if not team.noiseless:
            feed["chances"] = np.random.default_rng(step).random((spec.agents, spec.outputs), np.float32)
        actions, *next_state = session.run(None, feed | {"observations": observations})
        feed |= {"state": next_state[0]} if next_state else {}
        np.testing.assert_allclose(actions, team.act(observations, state, np.random.default_rng(step)), atol=1e-3)
