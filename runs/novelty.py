"""Novelty against G on deceptive maps: two rovers must first move away from the POI, to leave a curved wall."""

import numpy as np
from manual_tables import format_comparison, write_table

from ccea import CCEA, Campaign
from domains import RoverDomain
from fitness_shaping import G, Novelty


def build_map(wall_degrees: float, disc_count: int) -> RoverDomain:
    """Return a map whose start lies within an arc of obstacles. The opening faces away from the POI."""
    angles = np.radians(np.linspace(-wall_degrees / 2, wall_degrees / 2, disc_count))
    return RoverDomain(
        rover_positions=[(12, 14), (12, 16)],
        poi_positions=[(27, 15)],
        poi_values=[1],
        coupling=2,
        radius=None,
        timing="final",
        steps=60,
        obstacles=[(round(13 + 7 * np.cos(angle), 3), round(15 + 7 * np.sin(angle), 3), 1.5) for angle in angles],
    )


maps = {"wall of 240°": build_map(240, 17), "wall of 310°": build_map(310, 21)}
if __name__ == "__main__":
    results = Campaign(maps, {"G": G(), "Novelty": Novelty()}, CCEA(generations=200), seeds=20).run("results/novelty")
    results.plot_curves("rollouts").savefig(results.folder / "novelty.png")
    episode = results.replay(domain="wall of 310°", method="Novelty", seed=0)
    episode.plot().savefig(results.folder / "novelty_paths.png")
    write_table("studies_methods.md", "novelty", format_comparison(results, ["G"], 2))
