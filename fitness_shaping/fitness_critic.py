"""Fitness critics, after Rockefeller, Khadka and Tumer (2020).

Agent i's critic Cᵢ is a network that regresses the episode's G on the agent's observation and action in one step:

    loss = (Cᵢ(oᵢₜ, aᵢₜ) − std(G))², where std standardises within the generation
    Fᵢ = the mean, or the maximum, over the steps t of Cᵢ(oᵢₜ, aᵢₜ)

The regression averages over the teammates of many rollouts, so their variation no longer masks the agent's own effect.
"""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from domains import Domain, Spec
from domains.lanes import Floats
from domains.networks.regression import Regressor, count_parameters, sample_initial_state
from domains.settings import Count, Positive, ceil_div
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping, Traces
from fitness_shaping.memory import Memory
from fitness_shaping.normalisation import standardise_by_objective
from fitness_shaping.requirements import Requirement

_BATCH_SIZE = 64


def _compute_features(spec: Spec, observations: Floats, actions: Floats) -> Floats:
    """Return the critics' inputs: softsign(observation), followed by the action, which is one-hot if discrete."""
    encoded_actions = actions == np.arange(spec.outputs) if spec.discrete else actions
    return np.concatenate([observations / (1 + np.abs(observations)), encoded_actions], -1, dtype=np.float32)


class FitnessCritic(Shaping):
    """Learns each agent's fitness from G alone, with a neural network over its observations and actions.

    It needs no counterfactuals, so it suits environments that cannot provide them. The trace `"loss"` is the mean
    squared error on standardised G, so 1 means that the critics explain nothing. All fitness is 0 in generation 0.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import FitnessCritic
        >>> result = ccea.CCEA(generations=3).run(RoverDomain(rovers=2, steps=5), FitnessCritic(), progress=False)
        >>> result.traces["loss"].shape
        (3,)
    """

    mean_follows_g: ClassVar = False
    #: The width of each hidden layer.
    hidden: Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(max_length=100)] = (32,)
    #: How the values of an episode's steps become its fitness.
    aggregation: Literal["mean", "max"] = "mean"
    #: Adam's learning rate.
    learning_rate: Annotated[Positive, Field(le=1)] = 0.003
    #: The number of training samples per rollout and agent: evenly spaced steps, with a random offset.
    samples: Annotated[Count, Field(le=10_000)] = 16
    #: Whether all agents have one critic, which then learns from the samples of all. It suits agents that are alike.
    shared: bool = False

    def _list_widths(self, input_count: int) -> list[int]:
        return [input_count, *self.hidden, 1]

    def fitness(self, batch: Batch) -> Floats:
        features = _compute_features(batch.spec, *batch.experience())  # (rows, steps, agents, features)
        lengths, objectives, networks = batch.steps, batch.objective, batch.memory["networks"]
        fractions = (np.arange(self.samples) + batch.random().random()) / self.samples
        sample_steps = np.minimum((fractions * lengths[:, None]).astype(int), lengths[:, None] - 1)
        samples = features[np.arange(len(lengths))[:, None], sample_steps]
        batch.note(features=samples, score=batch.score)

        regressor = Regressor(self._list_widths(features.shape[-1]), _BATCH_SIZE)
        fitness = np.empty((len(lengths), batch.agents), np.float32)
        for objective, objective_networks in enumerate(networks):
            is_objective_row = objectives == objective
            is_valid_step = (np.arange(batch.horizon) < lengths[:, None]) & is_objective_row[:, None]
            for agent in range(batch.agents):
                state = objective_networks[agent % len(objective_networks)]
                values = regressor.predict(state, features[:, :, agent][is_valid_step])
                fitness[is_objective_row, agent] = self._aggregate_steps(values, lengths[is_objective_row])
        return fitness

    def _aggregate_steps(self, values: Floats, lengths: Any) -> Any:
        """Reduce `values`, the concatenated steps of episodes with `lengths`, to one value per episode."""
        starts = np.cumsum(lengths) - lengths
        if self.aggregation == "max":
            return np.maximum.reduceat(values, starts)
        return np.add.reduceat(values.astype(float), starts) / lengths

    def memory(self, domain: Domain) -> Memory:
        spec, seed = domain.spec, np.random.randint(2**31)  # the global generator is seeded by the trial
        rng, widths = np.random.default_rng(seed), self._list_widths(spec.inputs + spec.outputs)
        critic_count = 1 if self.shared else spec.agents
        networks = [[sample_initial_state(widths, rng) for _ in range(critic_count)] for _ in spec.objectives]
        # "networks" is (objectives, critics, 3, parameters): the parameters, and Adam's two moments.
        return {"networks": np.array(networks), "seed": seed, "step_count": 0}

    def learn(self, memory: Memory, notes: Memory) -> Traces:
        networks, step_count = memory["networks"], int(memory["step_count"])
        objective_count, critic_count = networks.shape[:2]
        feature_count = notes["features"].shape[-1]
        # (objectives, samples, critics, features). A shared critic gets each agent's step as a separate sample.
        features = notes["features"].reshape(objective_count, -1, critic_count, feature_count)
        scores = standardise_by_objective(notes["score"][:, None], objective_count).reshape(objective_count, -1)
        targets = scores.repeat(features.shape[1] // scores.shape[1], axis=1)
        order = np.random.default_rng([int(memory["seed"]), step_count]).permutation(features.shape[1])
        regressor = Regressor(self._list_widths(feature_count), _BATCH_SIZE)
        losses = [
            regressor.fit(
                networks[objective, critic],
                features[objective, order, critic],
                targets[objective, order],
                self.learning_rate,
                step_count,
            )
            for objective, critic in np.ndindex(objective_count, critic_count)
        ]
        memory["step_count"] = step_count + ceil_div(len(order), _BATCH_SIZE)
        return {"loss": np.mean(losses)}

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.EXPERIENCE

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        widths = self._list_widths(spec.inputs + spec.outputs)
        network_bytes = 24 * len(spec.objectives) * spec.agents * count_parameters(widths)
        buffer_bytes = 4 * (len(widths) + 3) * (max(widths) + 32) * (max(widths) + _BATCH_SIZE)
        return 16 * rows * steps * spec.agents * widths[0] + network_bytes + buffer_bytes

    def estimate_generation_bytes(self, spec: Spec, rows: int) -> int:
        return 12 * rows * self.samples * spec.agents * (spec.inputs + spec.outputs)

    def check_stepwise(self) -> None:
        raise ValueError(f"{self!r} scores complete episodes, and step-wise learners have their own critics. Use CCEA")
