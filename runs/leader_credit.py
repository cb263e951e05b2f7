"""Compare G, rescored and re-simulated D, and `Influence` for leaders, as the swarm grows."""

from ccea import CCEA, Campaign, export, sweep
from domains import InformedLeaders, LeaderFollower
from fitness_shaping import D, G, Influence

swarms = {"lanes": sweep(LeaderFollower(layout="lanes"), leaders=[5, 15, 25])}
methods = {"G": G(), "D, edited record": D(resimulate=False), "D, re-simulated": D(), "influence": Influence()}
results = Campaign(swarms, methods, CCEA(generations=100), 20, baselines={"informed leaders": InformedLeaders()}).run(
    "results/leader_credit"
)

results.plot_curves("rollouts").savefig(results.folder / "leader_credit.png")
export(results.compare("share"), results.folder / "share.md")
export(results.until(rollouts=6400).compare(), results.folder / "by_rollouts.md")
print(results.report())
