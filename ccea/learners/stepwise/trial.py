"""One run of `DQN` or `QLearning`. A generation runs episodes, computes step rewards, learns, and validates."""

from typing import Any

import numpy as np

from ccea.files import Arrays
from ccea.learners.best_team import BestTeamTracker
from ccea.learners.contract import Learner, Trial
from ccea.learners.stepwise.exploration import NO_EXPLORER, EpsilonGreedyPolicy, learn_from_transitions
from ccea.learners.stepwise.steps import StepBuffers, StepRollouts
from ccea.policies.team import Team
from ccea.rollouts.batch import RolloutBatch
from ccea.rollouts.buffers import RolloutBuffers
from domains import Domain, lanes
from domains.engine.streams import EpisodeKeyStream, Purpose, get_stream_root
from domains.lanes import WIDTH
from fitness_shaping import Shaping
from fitness_shaping.contract import ALL_AGENTS
from fitness_shaping.memory import concatenate_by_name


class StepwiseTrial(Trial):
    """The state of a run of a `StepwiseLearner`."""

    #: A `StepwiseLearner`.
    learner: Any

    def __init__(self, learner: Learner, domain: Domain, shaping: Shaping, seed: int, threads: int) -> None:
        super().__init__(learner, domain, shaping, seed, threads)
        self._spec = spec = domain.spec
        self.values = self.learner.values(spec, seed)
        explorers = shaping.explorers(spec.agents).repeat(self.learner.episodes)
        # Private exploration does not disturb teammates, so it keeps about one random action per episode.
        self._min_epsilon = 0.0 if ALL_AGENTS in explorers else 1 / spec.steps
        self._training_episodes = EpisodeKeyStream(seed, Purpose.TRAINING)
        self._exploration_stream = int(get_stream_root(seed, Purpose.TEAMS))
        self._buffers = StepBuffers(domain, seed, len(explorers))
        self._validation_buffers = RolloutBuffers(domain, seed, len(self.validation_keys))
        self._behavior_policy = EpsilonGreedyPolicy(
            values=self.values,
            action_count=spec.outputs,
            epsilon=0.0,
            random_stream=np.uint64(0),
            explorers=explorers,
            lane_episodes=np.zeros(WIDTH, np.int64),
        )
        no_explorers = np.full(max(len(explorers), len(self.validation_keys)), NO_EXPLORER)
        self._greedy_policy = self._behavior_policy._replace(explorers=no_explorers)
        self._compiled_learn: Any = None
        self._best_team: Team = self.last_team
        self._best_tracker = BestTeamTracker()

    @property
    def team(self) -> Team:
        return self._best_team

    @property
    def last_team(self) -> Any:
        """The greedy team of the current action values."""
        return self.values.make_team(self._spec, self.seed)

    def _compute_epsilon(self) -> float:
        initial_epsilon, final_epsilon = self.learner.epsilon
        progress = min(self.generation / self.learner.exploration, 1)
        return float(max(initial_epsilon + (final_epsilon - initial_epsilon) * progress, self._min_epsilon))

    def collect_steps(self, epsilon: float) -> StepRollouts:
        """Run this generation's training episodes with the exploration probability `epsilon`."""
        keys = self._training_episodes.generate_keys(self.learner.episodes, self.generation)
        random_stream = np.uint64((self._exploration_stream + self.generation * 2**32) % 2**64)
        policy = self._behavior_policy._replace(epsilon=epsilon, random_stream=random_stream)
        steps = StepRollouts(self._buffers, policy, keys, self.generation, self.learner.discount, self._greedy_policy)
        steps.memory = self.memory
        return steps

    def learn(self) -> bool:
        steps = self.collect_steps(self._compute_epsilon())
        rewards = steps.compute_rewards(self.shaping)
        self.note_fitness(rewards)
        arguments = self._behavior_policy, steps.transitions, np.ascontiguousarray(rewards, np.float32)
        self._compiled_learn = self._compiled_learn or lanes.specialise(learn_from_transitions, *arguments)
        self._compiled_learn(*arguments)
        self.update_shaping(concatenate_by_name(steps.notes))
        self.rollouts += steps.simulated_rollout_count
        return self._update_best_team()

    def _update_best_team(self) -> bool:
        """Validate the greedy team, and return whether it replaces the best team."""
        keys, combine = self.validation_keys, self.domain.combine
        self._validation_buffers.simulator.run(self._greedy_policy, len(keys), keys)
        batch = RolloutBatch(self._validation_buffers, self._greedy_policy, keys)
        self.rollouts += batch.simulated_rollout_count
        for name in dict.fromkeys(self.learner.traces):
            if name == "score" or name in self._spec.metrics:
                self.record(name, (combine(batch.scores) if name == "score" else batch.metrics[name]).mean(dtype=float))
            else:
                self.record(name, self.values.pop_loss())
        preference = batch.compute_preference(self.shaping)
        score = float(combine(batch.scores if preference is None else batch.scores + preference).mean(dtype=float))
        if self._best_tracker.select_replacement(np.array([score]), incumbent_index=0) is None:
            return False
        self._best_team = self.last_team
        return True

    def state(self) -> Arrays:
        best = {"best": self._best_team.genomes, "picked_by": np.array(self._best_tracker.score)}
        return {**self.values.get_arrays(), **best}

    def load_state(self, arrays: Arrays) -> None:
        for name, array in self.values.get_arrays().items():
            array[...] = arrays[name]
        self._best_team.genomes = arrays["best"]
        self._best_tracker.score = float(arrays["picked_by"])
