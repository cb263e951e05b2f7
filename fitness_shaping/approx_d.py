"""Approximate difference evaluation, for tasks whose score cannot be evaluated on counterfactuals.

Each agent i fits a ridge regression Ĝᵢ of the team score on features of its own observations and actions.

Fitness: Fᵢ = Ĝᵢ(its episode) − Ĝᵢ(its first observation, the default action).
Step reward: rᵢ = r − Ĝᵢ(its observation, the default action), where r is the step's increase in G.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from domains import ConstantAction, Domain, Spec
from domains.lanes import Floats, Integers, compiled
from domains.settings import Fraction, Number
from fitness_shaping.batch import Batch, Steps
from fitness_shaping.contract import Shaping
from fitness_shaping.memory import Memory
from fitness_shaping.requirements import Requirement


def _count_features(spec: Spec) -> int:
    """Return the number of features per agent.

    With discrete actions: a bias and the mean inputs, separately for each action. With continuous actions: a bias,
    the mean inputs, the mean action and the maximum inputs.
    """
    return (1 + spec.inputs) * spec.outputs if spec.discrete else 1 + 2 * spec.inputs + spec.outputs


@compiled
def _accumulate_features(observations: Floats, actions: Floats, lengths: Integers, discrete: bool, out: Any) -> None:
    row_count, step_count, agent_count, input_count = observations.shape
    for row in range(row_count):
        for agent in range(agent_count):
            features = out[row, agent]
            means, maxima = (features, features[:0]) if discrete else (features[:-input_count], features[-input_count:])
            for index in range(len(maxima)):
                # The zero padding after an early end counts towards the maximum.
                maxima[index] = -1.0 if lengths[row] == step_count else 0.0
            for step in range(lengths[row]):
                observation, action = observations[row, step, agent], actions[row, step, agent]
                sums = features[int(action[0]) * (1 + input_count) :] if discrete else features
                sums[0] += 1
                for index in range(input_count):
                    softsign = observation[index] / (np.float32(1) + abs(observation[index]))
                    sums[1 + index] += softsign
                    if not discrete:
                        maxima[index] = max(maxima[index], softsign)
                for index in range(0 if discrete else len(action)):
                    sums[1 + input_count + index] += action[index]
            for index in range(len(means)):
                means[index] /= lengths[row]


def _compute_features(spec: Spec, observations: Floats, actions: Floats, lengths: Integers) -> Any:
    """Return (rows, agents, features), from arrays of (rows, steps, agents, ...) that are zero after `lengths`."""
    features = np.zeros((len(lengths), spec.agents, _count_features(spec)))
    observations, actions = np.ascontiguousarray(observations), np.ascontiguousarray(actions)
    _accumulate_features(observations, actions, lengths, spec.discrete, features)
    if spec.discrete:  # from action-major to input-major order, which checkpoints use
        return features.reshape(len(features), spec.agents, spec.outputs, -1).swapaxes(2, 3).reshape(features.shape)
    return features


def _predict_scores(batch: Batch, features: Any) -> Floats:
    return (features * batch.memory["coefficients"][batch.objective]).sum(2).astype(np.float32)


def _note_samples(batch: Batch, features: Any, targets: Floats, is_centred: bool) -> None:
    centred = np.full(len(features), is_centred)
    batch.note(features=features, targets=targets, objective=batch.objective, centred=centred)


class ApproxD(Shaping):
    """Approximates D from the team score alone, with a linear model Ĝᵢ per agent that is refitted each generation."""

    mean_follows_g: ClassVar = False
    #: The default action, which represents an absent agent.
    default: tuple[Number, ...] | Number = 0.0
    #: The fraction by which the weight of earlier samples decays in each generation.
    forgetting: Fraction = 0.05
    #: The L2 penalty on the coefficients.
    ridge: Annotated[float, Field(ge=1e-6, le=1e9)] = 0.1

    def fitness(self, batch: Batch) -> Floats:
        observations, actions = batch.experience()
        features = _compute_features(batch.spec, observations, actions, batch.steps)
        # G drifts as the populations improve. Centring keeps only the variation within a generation.
        _note_samples(batch, features, batch.score, is_centred=True)
        return _predict_scores(batch, features - self._compute_default_features(batch.spec, observations, actions))

    def rewards(self, steps: Steps) -> Floats:
        team_reward = steps.score[:, None] - steps.before(steps.score[:, None])
        return team_reward - self.by_default(steps, team_reward)

    def by_default(self, steps: Steps, targets: Floats) -> Floats:
        """Predict `targets` for the default action, and note the actual actions as training samples.

        Args:
            steps: The prefixes of episodes.
            targets: The regression targets: (rows, 1).

        Returns:
            The prediction had each agent taken the default action in the row's last step: (rows, agents).
        """
        observations, actions = steps.experience()
        features = _compute_features(steps.spec, observations, actions, np.ones_like(steps.steps))
        _note_samples(steps, features, targets[:, 0], is_centred=False)
        return _predict_scores(steps, self._compute_default_features(steps.spec, observations, actions))

    def _compute_default_features(self, spec: Spec, observations: Floats, actions: Floats) -> Any:
        """Return the features of one step with the first observation and the default action."""
        default_actions = np.full(actions[:, :1].shape, self.default, np.float32)
        return _compute_features(spec, observations[:, :1], default_actions, np.ones(len(actions), np.int64))

    def memory(self, domain: Domain) -> Memory:
        spec = domain.spec
        shape = len(spec.objectives), spec.agents, _count_features(spec)
        # "products" is XᵀX and "moments" is Xᵀy, per objective and agent.
        return {"coefficients": np.zeros(shape), "moments": np.zeros(shape), "products": np.zeros((*shape, shape[-1]))}

    def learn(self, memory: Memory, notes: Memory) -> None:
        for objective, (moments, products) in enumerate(zip(memory["moments"], memory["products"], strict=True)):
            is_selected = notes["objective"] == objective
            features, targets = (notes[name][is_selected].astype(float) for name in ("features", "targets"))
            if notes["centred"][0]:
                features, targets = features - features.mean(0), targets - targets.mean()
            features = np.ascontiguousarray(features.swapaxes(0, 1))  # (agents, samples, features)
            products[...] = (1 - self.forgetting) * products + features.swapaxes(1, 2) @ features
            moments[...] = (1 - self.forgetting) * moments + targets @ features
            solution = np.linalg.solve(products + self.ridge * np.eye(features.shape[2]), moments[..., None])[..., 0]
            # Rounding to float32 drops the last bits, which depend on the BLAS implementation.
            memory["coefficients"][objective] = solution.astype(np.float32)

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.EXPERIENCE

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        feature_count = _count_features(spec)
        experience_bytes = 4 * steps * (spec.inputs + spec.actions)
        regression_bytes = (24 + 8 * len(spec.objectives)) * feature_count**2
        return spec.agents * (rows * (2 * experience_bytes + 48 * feature_count) + regression_bytes)

    def check(self, domain: Domain) -> None:
        ConstantAction(action=self.default).policy(domain)
