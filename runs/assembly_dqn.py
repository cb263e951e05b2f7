"""The assembly paper's own learner, with and without its best field, evaluated on the last 500 greedy teams."""

import pandas as pd
from matplotlib.figure import Figure

from ccea import DQN, Campaign, export
from ccea.tables.comparison import compare_methods
from domains import LAssembly
from fitness_shaping import Field

LATE_GENERATIONS = 500

learner = DQN(generations=6000, traces=("success", "distance"))
campaign = Campaign({"3 agents": LAssembly(agents=3)}, [Field("P0"), Field("P3")], learner, seeds=12)
results = campaign.run("results/assembly_dqn")

traces = [results.result(**key._asdict()).traces for key in results.keys]
final = results.final.assign(
    **{f"late_{name}": [trace[name][-LATE_GENERATIONS:].mean() for trace in traces] for name in learner.traces}
)
export(final[["method", "seed", "late_success", "late_distance", "distance"]], results.folder / "teams.md")
tables = [
    compare_methods(final, metric, None, "mean", 0.95, "t") for metric in ("late_success", "late_distance", "distance")
]
export(pd.concat(tables, keys=["success", "distance", "of the best"]).droplevel(1), results.folder / "last_teams.md")

figure = Figure((8, 2.9), dpi=150, layout="constrained")
for panel, name in zip(figure.subplots(1, 2), learner.traces, strict=True):
    results.plot_curves(trace=name, axes=panel)
figure.savefig(results.folder / "assembly_dqn.png")
