"""Five shaping methods on 12 rovers, as more and more of them must observe a POI at once."""

from ccea import CCEA, Campaign, export, sweep
from domains import RoverDomain
from fitness_shaping import CLEAN, PBRS, D, Dpp, G

rovers = sweep(RoverDomain(rovers=12, pois=10, steps=30, layout_seed="trial"), coupling=[1, 3, 6])
results = Campaign(rovers, [G(), D(), Dpp(), CLEAN(), PBRS()], CCEA(generations=1000), seeds=20).run(
    "results/rover_coupling"
)

results.plot_curves("rollouts", trace="score").savefig(results.folder / "rover_coupling_rollouts.png")
export(results.compare("share"), results.folder / "share.md")
export(results.compare(), results.folder / "by_generation.md")
export(results.until(rollouts=64_000).compare(), results.folder / "by_rollouts.md")
print(results.report())
