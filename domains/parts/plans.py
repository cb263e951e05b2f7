"""Plan-based potentials: an abstraction maps each agent's state to a cell, and a table holds each cell's potential.

The table comes from value iteration on an abstract MDP, or from the rollouts of a hand-coded controller.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.contract import Controller, Domain, Potential, Record
from domains.engine import probes
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import WIDTH, Floats, Integers, LaneArray, lookup

#: The number of rollouts from which a controller's potential is estimated.
PLAN_ROLLOUTS = 128
#: A cell without an estimate takes the nearest estimate, times this factor per cell of distance.
_DECAY_PER_CELL = 0.8


class TablePotential(NamedTuple):
    """Φ = `table[cell]`, where `abstraction.evaluate` writes each agent's cell index."""

    abstraction: Potential
    table: Floats  # (cells,)

    def evaluate(self, world: Any, record: Record, row: int, out: LaneArray) -> None:
        self.abstraction.evaluate(world, record, row, out)
        for agent in range(len(out)):
            out[agent] = lookup(self.table, out[agent])


def run_value_iteration(
    successors: Integers, exit_rewards: NDArray[np.float64], discount: float
) -> NDArray[np.float64]:
    """Return the fixed point of V(s) = max(exit_rewards[s], discount · maxₐ V(successors[s, a]))."""
    values = exit_rewards
    while not np.array_equal(values, updated := np.maximum(exit_rewards, discount * values[successors].max(1))):
        values = updated
    return values


class _CellProbe(NamedTuple):
    """Writes `out[row, agent]`: the cell index of each agent in each row of the path."""

    abstraction: Potential

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        for row in range(len(record.path)):
            self.abstraction.evaluate(world, record, row, out[row])


def estimate_controller_potential(
    domain: Domain,
    controller: Controller,
    abstraction: Potential,
    grid_shape: tuple[int, ...],
    seed: int,
    probabilistic: bool,
) -> TablePotential:
    """Estimate Φ in [0, 1]: the mean elapsed fraction of the controller's successful episodes when they visit a cell.

    Args:
        domain: A domain that has the metric `success`.
        controller: The hand-coded team whose rollouts define the plan.
        abstraction: Writes each agent's cell, as a flat index into `grid_shape`.
        grid_shape: The shape of the grid of cells.
        seed: The seed of the world and of the episodes.
        probabilistic: Whether to multiply Φ by the fraction of the visits to the cell that ended in success.

    Returns:
        The potential. A cell without an estimate uses the nearest estimate, times 0.8 per cell of distance.

    Raises:
        ValueError: If no episode succeeds.
    """
    from scipy.ndimage import distance_transform_edt

    spec, cell_count = domain.spec, int(np.prod(grid_shape))
    simulator = Simulator(domain, domain.world(seed), WIDTH)
    policy = controller.policy(domain)
    visits, successful_visits, total_progress = np.zeros((3, cell_count))
    for keys in np.split(EpisodeKeyStream(seed, Purpose.LAYOUT).generate_keys(PLAN_ROLLOUTS), PLAN_ROLLOUTS // WIDTH):
        simulator.run(policy, WIDTH, keys)
        success = probes.compute_metrics(simulator, probes.compute_scores(simulator))["success"]
        cells = simulator.measure(_CellProbe(abstraction), spec.steps + 1, spec.agents)
        for episode, step_count in enumerate(simulator.get_step_counts()):
            visited_cells = cells[: step_count + 1, :, episode].astype(int).ravel()
            progress = np.linspace(0, 1, step_count + 1).repeat(spec.agents)
            visits += np.bincount(visited_cells, minlength=cell_count)
            successful_visits += success[episode] * np.bincount(visited_cells, minlength=cell_count)
            total_progress += success[episode] * np.bincount(visited_cells, progress, cell_count)
    if not successful_visits.any():
        raise ValueError(
            f"there is no plan to follow: {controller!r} failed all of {PLAN_ROLLOUTS} episodes in this domain; use "
            f"another potential"
        )
    sample_counts = (visits if probabilistic else successful_visits).reshape(grid_shape)
    table = total_progress.reshape(grid_shape) / np.maximum(sample_counts, 1)
    distances, nearest_cells = distance_transform_edt(sample_counts == 0, return_indices=True)
    filled_table = table[tuple(nearest_cells)] * _DECAY_PER_CELL**distances
    return TablePotential(abstraction, filled_table.astype(np.float32).ravel())
