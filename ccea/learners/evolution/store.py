"""Genome storage. All genomes of a run are rows of one array, so a team is one row index per agent."""

import numpy as np

from ccea.policies.architecture import Architecture
from domains import lanes
from domains.engine.streams import generate_lane_keys, generate_random_bits
from domains.lanes import WIDTH, Floats, Integers, LaneArray, compiled, floats, normal

#: Indices into the scratch array of `_fill_normal`.
_KEYS, _SAMPLES = range(2)


@compiled
def _fill_normal(root: np.uint64, scale: float, genomes: Floats, scratch: LaneArray) -> None:
    """Fill `genomes`, (rows, genes), with samples of N(0, scale²). Each row has a separate random stream."""
    samples = floats(scratch)[_SAMPLES]
    for row in range(len(genomes)):
        generate_lane_keys(generate_random_bits(root, row), scratch, _KEYS)
        for start in range(0, genomes.shape[1], WIDTH):
            scratch[_SAMPLES] = scale * normal(scratch[_KEYS], start, 0, 0)
            genes = genomes[row, start : start + WIDTH]
            for lane in range(len(genes)):
                genes[lane] = samples[lane]


class GenomeStore:
    """One array with the rows of the populations, then those of the best teams, then those of the update's centre.

    Args:
        population_count: The number of populations: one per agent, or 1.
        population_size: The number of individuals per population.
        agents: The team size.
        hall_size: The number of best teams.
        genes: The length of a genome.
    """

    def __init__(self, population_count: int, population_size: int, agents: int, hall_size: int, genes: int) -> None:
        self.agents, self.population_size, self.hall_size = agents, population_size, hall_size
        self.individual_count = population_count * population_size
        #: All genomes, (rows, genes).
        self.genomes: Floats = np.zeros((self.individual_count + (hall_size + 1) * agents, genes), np.float32)
        #: A view of the populations, (populations, population size, genes).
        self.populations: Floats = self.genomes[: self.individual_count].reshape(-1, population_size, genes)
        #: A view of the rows that a checkpoint stores: all but the centre, which is derived from the update's state.
        self.checkpoint_genomes: Floats = self.genomes[:-agents]
        #: The index of the first row of each agent's population, (agents,).
        self.first_rows: Integers = np.arange(agents) % population_count * population_size
        #: The row indices of the best teams, (hall_size, agents).
        self.hall_rows: Integers = self.individual_count + np.arange(hall_size * agents).reshape(hall_size, agents)
        #: The row indices of the update's centre, (agents,).
        self.centre_rows: Integers = len(self.checkpoint_genomes) + np.arange(agents)

    def fill_randomly(self, root: np.uint64, scale: float, architecture: Architecture) -> tuple[Floats, float]:
        """Sample the initial genomes from N(0, scale²), and let the policy forms adjust them.

        Returns:
            The mean of each population, (populations, genes), and the standard deviation around it.
        """
        _fill_normal(root, scale, self.checkpoint_genomes, lanes.zeros(2))
        unadjusted_genomes = self.populations[:, 0].copy()
        for agent, population in enumerate(self.populations):
            architecture.initialise(agent, population)
        for agent, rows in enumerate(self.hall_rows.T):
            genomes = self.genomes[rows]
            architecture.initialise(agent, genomes)
            self.genomes[rows] = genomes
        if np.array_equal(unadjusted_genomes, self.populations[:, 0]):
            return np.zeros_like(unadjusted_genomes), scale
        return self.populations.mean(1), max(float(population.std(0).max()) for population in self.populations)

    def fill_from_team(self, root: np.uint64, noise_scale: float, team: Floats) -> None:
        """Fill the populations with noisy copies of `team`, (agents, genes). A shared one cycles through its rows."""
        rng = np.random.default_rng(int(root))
        for population_index, population in enumerate(self.populations):
            for index, genome in enumerate(population):
                member = index % self.agents if len(self.populations) == 1 else population_index
                genome[...] = team[member] + rng.normal(0, noise_scale, len(genome))
