"""Write the figures and the tables of `docs/deep_rl.md`, from the results that the other scripts have stored."""

import json
import math
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tasks import ATTENTION_IPPO, DEFAULT_CCEA, DENSE_IPPO, OUTPUT_DIRECTORY, SPREAD, TASKS

import ccea
from ccea.figures.style import apply_axes_style

PAGE_PATH = Path(__file__).parents[2] / "docs" / "deep_rl.md"
RECORDED_IPPO = "IPPO, dense, recorded"
#: The colour and the dashes of each learner.
LINE_STYLES = {
    DEFAULT_CCEA: ("#0072B2", "-"),
    ATTENTION_IPPO: ("#D55E00", "--"),
    DENSE_IPPO: ("#000000", "-."),
    "CCEA, dense": ("#009E73", ":"),
    "CCEA, no sharing": ("#CC79A7", (0, (3, 1))),
}
#: CCEA's return is also reported after this fraction of the time of dense IPPO's run.
TIME_FRACTION = 1 / 50
Table = list[dict[str, str]]


class Runs(NamedTuple):
    """The runs of one learner on one task."""

    steps: np.ndarray  # (checkpoints,)
    seconds: np.ndarray  # (checkpoints,)
    scores: np.ndarray  # (seeds, checkpoints)
    final_rows: pd.DataFrame  # one row per seed

    @property
    def median_scores(self) -> np.ndarray:
        return np.median(self.scores, 0)


def read_rows(path: Path) -> pd.DataFrame:
    return pd.DataFrame(json.loads(path.read_text()))


@cache
def load_runs(task_name: str) -> dict[str, Runs]:
    """Return the runs of each learner that has any. A recorded result is a run with one checkpoint."""
    task, runs = TASKS[task_name], {}
    steps_per_second = read_rows(OUTPUT_DIRECTORY / f"{task_name}; throughput.json").max()
    if task.recorded_result:
        score, steps = task.recorded_result
        seconds = steps / steps_per_second[DENSE_IPPO]
        runs[RECORDED_IPPO] = Runs(np.array([steps]), np.array([seconds]), np.array([[score]]), pd.DataFrame())
    for name in (*task.ippo_budgets, *task.ccea_learner_names):
        if curves := [read_rows(path) for path in sorted(OUTPUT_DIRECTORY.glob(f"{task_name}; {name}; *.json"))]:
            steps, scores = np.mean([curve.steps for curve in curves], 0), np.array([curve.score for curve in curves])
            final_rows = pd.DataFrame([curve.iloc[-1] for curve in curves])
            runs[name] = Runs(steps, steps / steps_per_second[name], scores, final_rows)
    return runs


def get_dense_baseline(task_name: str) -> Runs:
    """Return the recorded result of dense IPPO or its run, whichever ends higher at the printed precision."""
    runs = load_runs(task_name)
    candidates = [runs[name] for name in (RECORDED_IPPO, DENSE_IPPO) if name in runs]
    return max(candidates, key=lambda run: round(run.median_scores[-1], TASKS[task_name].decimals))


def find_first_checkpoint(task_name: str, runs: Runs, baseline: Runs) -> int | None:
    """Return the first index at which the median of `runs` reaches the final one of `baseline`, as printed."""
    decimals = TASKS[task_name].decimals
    indices = np.flatnonzero(runs.median_scores.round(decimals) >= baseline.median_scores[-1].round(decimals))
    return int(indices[0]) if len(indices) else None


def format_number(value: float, digit_count: int = 2) -> str:
    """Round to `digit_count` significant digits, without an exponent."""
    return f"{float(f'{value:.{digit_count}g}'):,g}"


def format_steps(steps: float) -> str:
    return f"{format_number(steps / 1e6)}M"


def format_cost(runs: Runs, index: int | None) -> str:
    return "Never" if index is None else f"{format_number(runs.seconds[index])} s; {format_steps(runs.steps[index])}"


def format_scores(scores: np.ndarray, decimals: int) -> str:
    """Return the median of `scores`, and their range if they differ."""
    median, low, high = (f"{value:.{decimals}f}".replace("-", "−") for value in np.quantile(scores, [0.5, 0, 1]))
    return median if low == high else f"{median} ({low} to {high})"


def make_result_table(is_held_out: bool) -> Table:
    table = []
    for task_name, task in TASKS.items():
        if task.is_held_out != is_held_out:
            continue
        runs_by_learner = load_runs(task_name)
        baselines = {"dense": get_dense_baseline(task_name), "attention": runs_by_learner[ATTENTION_IPPO]}
        for index, (name, runs) in enumerate(runs_by_learner.items()):
            rate = f", rate {runs.final_rows.learning_rate.iloc[0]:g}" if "learning_rate" in runs.final_rows else ""
            row = {
                "Task": "" if index else task_name.capitalize(),
                "Learner": name + rate,
                "Final return": format_scores(runs.scores[:, -1], task.decimals),
                "Whole run": format_cost(runs, -1),
            }
            for policy, baseline in baselines.items():
                cost = format_cost(runs, find_first_checkpoint(task_name, runs, baseline))
                row[f"To {policy} IPPO's final"] = "" if name == RECORDED_IPPO else cost
            table.append(row)
    return table


def format_speedup(task_name: str, baseline: Runs, seconds: float | None = None) -> str:
    """Return `seconds`, by default attention IPPO's time to reach `baseline`, divided by CCEA's time to reach it."""
    times = {}
    for name in (DEFAULT_CCEA, ATTENTION_IPPO):
        runs = load_runs(task_name)[name]
        index = find_first_checkpoint(task_name, runs, baseline)
        times[name] = math.inf if index is None else runs.seconds[index]
    if times[DEFAULT_CCEA] == math.inf:
        return "Not reached"
    ratio = (seconds or times[ATTENTION_IPPO]) / times[DEFAULT_CCEA]
    return "Only CCEA reaches it" if ratio == math.inf else f"{format_number(ratio)}×"


def make_speedup_table() -> Table:
    table = []
    for task_name, task in TASKS.items():
        runs, dense = load_runs(task_name), get_dense_baseline(task_name)
        index = np.flatnonzero(runs[DEFAULT_CCEA].seconds <= TIME_FRACTION * dense.seconds[-1])[-1]
        table.append(
            {
                "Task": task_name.capitalize(),
                "CCEA after a fiftieth of dense IPPO's run": format_scores(
                    runs[DEFAULT_CCEA].scores[:, index], task.decimals
                ),
                "To dense IPPO's final, against its whole run": format_speedup(task_name, dense, dense.seconds[-1]),
                "To dense IPPO's final, against attention IPPO": format_speedup(task_name, dense),
                "To attention IPPO's final, against attention IPPO": format_speedup(task_name, runs[ATTENTION_IPPO]),
            }
        )
    return table


def make_transfer_table() -> Table:
    headers = {"score": "Last team", "best_team": "Best team", "original": "In mpe2", "ten_agents": "With 10 agents"}
    table = []
    for task_name, task in TASKS.items():
        final_rows = load_runs(task_name)[DEFAULT_CCEA].final_rows
        random_scores = read_rows(OUTPUT_DIRECTORY / f"{task_name}; random.json").score.to_numpy()
        row = {"Task": task_name.capitalize(), "Random team": format_scores(random_scores, task.decimals)}
        for column, header in headers.items():
            row[header] = format_scores(final_rows[column].to_numpy(), task.decimals) if column in final_rows else ""
        table.append(row)
    return table


def write_tables(tables: dict[str, Table]) -> None:
    """Replace the table that follows the comment `<!-- table: name -->` in the page, for each name in `tables`."""
    page = PAGE_PATH.read_text(encoding="utf-8")
    for name, table in tables.items():
        markdown = ccea.export(pd.DataFrame(table), OUTPUT_DIRECTORY / f"{name}.md").read_text(encoding="utf-8")
        match = re.search(rf"<!-- table: {name} -->\n\n((?:\|.*\n)+)", page)
        if not match:
            raise ValueError(f"{PAGE_PATH} must have a table after the comment <!-- table: {name} -->")
        page = page[: match.start(1)] + markdown.rstrip() + "\n" + page[match.end(1) :]
    PAGE_PATH.write_text(page, encoding="utf-8")


def draw_task(axes: Axes, task_name: str, cost: str = "seconds") -> None:
    """Draw each learner's median and range against `cost`, which is "seconds" or "steps"."""
    for name, runs in load_runs(task_name).items():
        costs = getattr(runs, cost)
        if name == RECORDED_IPPO:
            axes.axhline(runs.scores.item(), color="#888888", linewidth=0.7, zorder=1)
            axes.plot(costs, runs.scores[0], "*", color="black", markersize=9, label=name)
            continue
        colour, dashes = LINE_STYLES[name]
        axes.plot(costs, runs.median_scores, color=colour, linestyle=dashes, label=name)
        axes.fill_between(costs, runs.scores.min(0), runs.scores.max(0), color=colour, alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlabel="seconds on one core" if cost == "seconds" else "environment steps", ylabel="return")
    if cost == "seconds":
        axes.xaxis.set_major_formatter("{x:g}")
    # The first checkpoints of the worst seeds would otherwise compress the range of interest.
    final_scores = [runs.median_scores[-1] for runs in load_runs(task_name).values()]
    lowest = min(read_rows(OUTPUT_DIRECTORY / f"{task_name}; random.json").score.item(), *final_scores)
    margin = 0.07 * (max(final_scores) - lowest)
    axes.set_ylim(lowest - margin, max(final_scores) + margin)
    apply_axes_style(axes)


def draw_all_tasks() -> Figure:
    figure = Figure((11, 5.4), dpi=130, layout="constrained")
    *panels, legend_panel = figure.subplots(2, 4).ravel()
    handles = {}
    for panel, task_name in zip(panels, TASKS, strict=True):
        draw_task(panel, task_name)
        panel.set_title(task_name + " (held out)" * TASKS[task_name].is_held_out, fontsize=10, loc="left")
        handles |= {label: handle for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)}
    legend_panel.axis("off")
    legend_panel.legend(handles.values(), handles, loc="center", frameon=False, title="median and range of seeds")
    return figure


def draw_headline() -> Figure:
    figure = Figure((8, 3.4), dpi=120, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, cost in zip(panels, ("seconds", "steps"), strict=True):
        draw_task(panel, SPREAD, cost)
    panels[0].set_title("simple_spread, 3 agents", fontsize=10, loc="left")
    panels[1].set_ylabel("")
    descriptions = {
        DEFAULT_CCEA: "ccea, attention policy",
        ATTENTION_IPPO: "IPPO, the same attention policy",
        RECORDED_IPPO: "IPPO, dense policy, best learning rate",
        DENSE_IPPO: "IPPO, dense policy, one run at rate 0.0025",
    }
    handles = {label: handle for handle, label in zip(*panels[0].get_legend_handles_labels(), strict=True)}
    labels = [f"{text}: {format_steps(load_runs(SPREAD)[name].steps[-1])} steps" for name, text in descriptions.items()]
    figure.legend(
        map(handles.get, descriptions), labels, loc="outside lower center", ncols=2, frameon=False, fontsize=9
    )
    return figure


if __name__ == "__main__":
    draw_all_tasks().savefig(PAGE_PATH.parent / "figures" / "deep_rl.png")
    draw_headline().savefig(PAGE_PATH.parent / "figures" / "deep_rl_spread.png")
    write_tables(
        {
            "results": make_result_table(is_held_out=False),
            "held_out": make_result_table(is_held_out=True),
            "speedups": make_speedup_table(),
            "transfer": make_transfer_table(),
        }
    )
