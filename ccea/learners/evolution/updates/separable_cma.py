"""Separable CMA-ES (Ros and Hansen, 2008): a diagonal covariance matrix, vectorised over all populations."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccea.learners.evolution.updates.contract import Populations, Update


class _StrategyParameters(NamedTuple):
    """The default strategy parameters, named as in Hansen's tutorial (2016)."""

    weights: NDArray[np.float32]  # the recombination weights of the fitter half, from the fittest
    mu_eff: float  # the variance effective selection mass
    c_sigma: float  # the learning rate of the step-size evolution path
    d_sigma: float  # the damping of the step-size update
    c_c: float  # the learning rate of the covariance evolution path
    c_1: float  # the learning rate of the rank-one update
    c_mu: float  # the learning rate of the rank-μ update


def _compute_parameters(size: int, genes: int) -> _StrategyParameters:
    weights = np.log(size // 2 + 0.5) - np.log(np.arange(1, size // 2 + 1))
    weights /= weights.sum()
    mu_eff = 1 / np.square(weights).sum()
    c_sigma = (mu_eff + 2) / (genes + mu_eff + 5)
    rate_factor = (genes + 2) / 3  # a diagonal has fewer entries than a full matrix, so it can adapt faster
    c_1 = min(rate_factor * 2 / ((genes + 1.3) ** 2 + mu_eff), 1)
    return _StrategyParameters(
        weights=weights.astype(np.float32),
        mu_eff=mu_eff,
        c_sigma=c_sigma,
        d_sigma=1 + c_sigma + 2 * max(0, np.sqrt((mu_eff - 1) / (genes + 1)) - 1),
        c_c=4 / (genes + 4),
        c_1=c_1,
        c_mu=min(1 - c_1, rate_factor * 2 * (mu_eff - 2 + 1 / mu_eff) / ((genes + 2) ** 2 + mu_eff)),
    )


class SeparableCMA(Update):
    """CMA-ES with one variance per gene and no correlations. Its time and memory are linear in the genome length."""

    def memory_bytes(self, populations: int, size: int, genes: int) -> int:
        """Return the bytes of the distributions and of the selected offsets. See `Update.memory_bytes`."""
        return 4 * populations * genes * (size + 20)

    def start(self, populations: Populations) -> None:
        """Initialise one distribution per population at `populations.origin`. See `Update.start`."""
        population_count, size, genes = populations.genomes.shape
        populations.scratch = _compute_parameters(size, genes)
        populations.state = {
            "mean": populations.origin.astype(float),
            "sigma": np.full((population_count, 1), populations.spread_around_origin(self)),
            "variance": np.ones((population_count, genes)),
            "path": np.zeros((population_count, genes)),
            "sigma_path": np.zeros((population_count, genes)),
        }

    def renew(self, populations: Populations) -> None:
        """Adapt each distribution, and sample its next population. See `Update.renew`."""
        state, parameters, genomes = populations.state, populations.scratch, populations.genomes
        population_count, _, genes = genomes.shape
        rng = populations.random()
        ranking = np.lexsort((rng.random(populations.fitness.shape), -populations.fitness))  # random tie breaks
        offsets = genomes[np.arange(population_count)[:, None], ranking[:, : len(parameters.weights)]]
        offsets -= state["mean"].astype(np.float32)[:, None]
        step = np.einsum("i,pig->pg", parameters.weights, offsets) / state["sigma"]
        mean_squares = np.einsum("i,pig->pg", parameters.weights, np.square(offsets)) / np.square(state["sigma"])
        state["mean"] += state["sigma"] * step

        for name, rate, increment in (
            ("sigma_path", parameters.c_sigma, step / np.sqrt(state["variance"])),
            ("path", parameters.c_c, step),
        ):
            state[name] = (1 - rate) * state[name] + np.sqrt(rate * (2 - rate) * parameters.mu_eff) * increment
        variance = (1 - parameters.c_1 - parameters.c_mu) * state["variance"]
        variance += parameters.c_1 * np.square(state["path"]) + parameters.c_mu * mean_squares
        # The length of the step-size path, relative to its expectation under random selection.
        path_length = np.sqrt(np.square(state["sigma_path"]).mean(1, keepdims=True)) / (1 - 1 / (4 * genes))
        sigma = state["sigma"] * np.exp(np.minimum(parameters.c_sigma / parameters.d_sigma * (path_length - 1), 1))
        # On a plateau or at an optimum, both would otherwise overflow or underflow.
        state["variance"], state["sigma"] = variance.clip(1e-4, 1e4), sigma.clip(1e-4, 1e3)

        rng.standard_normal(dtype=np.float32, out=genomes)
        genomes *= (state["sigma"] * np.sqrt(state["variance"])).astype(np.float32)[:, None]
        genomes += state["mean"].astype(np.float32)[:, None]
