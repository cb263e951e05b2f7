"""The Pareto front of the underwater task, under G and under D per objective."""

from matplotlib.figure import Figure

from ccea import CCEA, Campaign, audit, export
from domains import underwater
from fitness_shaping import D, Dpp, G

learner = CCEA(generations=200, selection="nsga2")
results = Campaign({"underwater": underwater(layout_seed="trial")}, [G(), D(), Dpp()], learner, seeds=20).run(
    "results/underwater"
)

figure = Figure((8.6, 3.3), dpi=150, layout="constrained")
left, right = figure.subplots(1, 2)
results.plot_curves(trace="hypervolume", axes=left)
results.result(method="D++", seed=0).front.plot(right)
figure.savefig(results.folder / "underwater.png")
export(results.compare("hypervolume"), results.folder / "hypervolume.md")

# Two controls explain why D does not outperform G: the task with coupling 1, and the fraction of zero fitness values.
uncoupled_domains = {"no coupling": underwater(layout_seed="trial", coupling=1)}
control = Campaign(uncoupled_domains, [G(), D()], learner.replace(generations=50), seeds=20).run(
    "results/underwater_uncoupled"
)
export(control.compare("hypervolume"), control.folder / "hypervolume.md")
for objective, weights in {"coral": (1, 0, 0), "seaweed": (0, 1, 0)}.items():
    print(objective, audit(underwater(weights=weights), [G(), D(), Dpp()])["zero"].to_dict())
