"""D against G as the team grows, with as many POIs as rovers and the same density of both."""

import numpy as np

from ccea import CCEA, Campaign, export
from domains import RoverDomain
from fitness_shaping import D, G


def make_domain(count: int) -> RoverDomain:
    size = 30 * (count / 10) ** 0.5
    starts = np.random.default_rng(0).uniform(0, size, (count, 2))
    return RoverDomain(
        rovers=count,
        pois=count,
        size=size,
        rover_positions=starts,
        steps=30,
        radius=1.5,
        timing="final",
        layout_seed="trial",
    )


domains_by_size = {f"{count} rovers": make_domain(count) for count in (10, 30, 80, 200)}
results = Campaign(domains_by_size, [G(), D()], CCEA(generations=200), seeds=20).run("results/rover_scaling")

results.plot_final("share").savefig(results.folder / "rover_scaling.png")
export(results.compare("share"), results.folder / "share.md")
print(results.report())
