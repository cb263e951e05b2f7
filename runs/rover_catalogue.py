"""Every method that suits evolution on coupled rovers, at equal rollouts; and ApproxD on two larger teams."""

from ccea import CCEA, Campaign, export
from domains import Beach, RoverDomain
from fitness_shaping import CLEAN, PBRS, Advice, ApproxD, D, Dpp, DRiP, G, Local, Shapley

learner, rovers = CCEA(rollouts=12_800), RoverDomain(rovers=12, coupling=3, steps=30, layout_seed="trial")
methods = {method.label: method for method in (G(), Local(), D(), Dpp(), CLEAN(), Shapley(), ApproxD())}
methods |= {"D, re-simulated": D(resimulate=True), "DRiP": DRiP(anneal=100), "PBRS": PBRS(anneal=100)}
methods |= {f"PBRS, {name}": PBRS(name, over="path", anneal=100) for name in ("waypoints", "together")}
methods |= {"advice, together": Advice("together")}
results = Campaign({"12 rovers, coupling 3": rovers}, methods, learner, seeds=20).run("results/rover_catalogue")
results.plot_final("share").savefig(results.folder / "rover_catalogue.png")
export(results.compare("share"), results.folder / "share.md")

large_team_domain = RoverDomain(rovers=20, pois=20, coupling=2, size=40, steps=30, layout_seed="trial")
learners = {"defaults": learner, "gentler": learner.replace(hidden=(10,), survival=0.5, mutation="gaussian")}
results = Campaign({"20 rovers": large_team_domain}, [G(), D(), ApproxD()], learners, seeds=20).run(
    "results/rover_approx"
)
export(results.compare("share"), results.folder / "share.md")
export(results.pairs("share"), results.folder / "pairs.md")

results = Campaign({"beach": Beach()}, [G(), D(), ApproxD()], CCEA(generations=50, hidden=()), seeds=20).run(
    "results/beach_approx"
)
export(results.compare(), results.folder / "scores.md")
