"""Running the episodes of `DQN` and `QLearning`, and presenting all of their steps to a shaping method."""

from functools import cached_property

import numpy as np

from ccea.learners.stepwise.exploration import EpisodeTransitions
from ccea.rollouts.buffers import RolloutBuffers
from ccea.rollouts.experience import ExperienceRecorder, TimeLimitRecorder
from ccea.rollouts.running_totals import PrefixTotals
from ccea.rollouts.step_rewards import StepBatch, StepFlags, detect_truncations
from domains import Domain, DomainError, lanes
from domains.contract import Policy
from domains.engine import probes
from domains.engine.prefixes import PrefixSimulator
from domains.engine.simulation import Simulator
from domains.lanes import WIDTH, Floats, Integers, floats
from domains.settings import ceil_div


def _make_totals(prefixes: PrefixSimulator) -> PrefixTotals | None:
    return None if prefixes.latest_step is None else PrefixTotals(prefixes.latest_step, prefixes)


class StepBuffers(RolloutBuffers):
    """Preallocated records, prefixes and experience for `episode_count` episodes."""

    simulator: PrefixSimulator

    def __init__(self, domain: Domain, seed: int, episode_count: int) -> None:
        super().__init__(domain, seed, 1)
        self.simulator = PrefixSimulator(domain, self.simulator.world, episode_count)
        self.totals = _make_totals(self.simulator)
        spec = self.simulator.spec
        shape = episode_count, spec.steps + 1
        self._observations = np.zeros((*shape, spec.agents * spec.inputs), np.float32)
        self._actions = np.zeros((*shape, spec.agents * spec.actions), np.float32)
        self._time_limit_flags = np.zeros((*shape, 1), np.float32)

    @property
    def records(self) -> Simulator:
        return self.simulator.source

    @cached_property
    def replay_simulator(self) -> PrefixSimulator:
        return PrefixSimulator(self.domain, self.simulator.world, self.records.capacity)

    @cached_property
    def resimulation_totals(self) -> PrefixTotals | None:
        return _make_totals(self.replay_simulator)

    def run_episodes(self, policy: Policy, keys: Floats) -> EpisodeTransitions:
        """Run and record the episodes. Episode e uses `keys[e % len(keys)]`. `policy` must be stateless."""
        simulator, spec = self.records, self.simulator.spec
        episode_count = simulator.capacity
        experience_recorder = ExperienceRecorder(policy, self._observations, self._actions, np.zeros(1, np.int64))
        recorder: Policy = experience_recorder
        if has_time_limit := hasattr(simulator.world, "is_truncated"):
            recorder = TimeLimitRecorder(experience_recorder, self._time_limit_flags, lanes.zeros(1))
        simulator.run(recorder, episode_count, keys)
        self.simulator.load_prefixes(keys)
        lengths = self.simulator.episode_lengths
        if has_time_limit or spec.open_ended:
            self._record_final_states(recorder, lengths)
        ended = floats(simulator.trajectories.ended).reshape(-1)[:episode_count] > 0
        truncated = detect_truncations(spec, ended, self._time_limit_flags[np.arange(episode_count), lengths, 0] > 0)
        shape = episode_count, spec.steps + 1, spec.agents, -1
        return EpisodeTransitions(self._observations.reshape(shape), self._actions.reshape(shape), lengths, ~truncated)

    def _record_final_states(self, recorder: Policy, lengths: Integers) -> None:
        """Call `recorder` after the last step of each block, since a truncated episode bootstraps from there."""
        simulator = self.records
        row_counts = simulator.trajectories.rows
        for block_index in range(ceil_div(len(lengths), WIDTH)):
            # The driver takes the step index from the row count, which may include padding.
            padded_row_count = row_counts[block_index]
            row_counts[block_index] = 1 + lengths[block_index * WIDTH :][:WIDTH].max()
            recorder.begin(simulator.trajectories.teams[block_index])
            simulator.select_actions(recorder, block_index)
            row_counts[block_index] = padded_row_count


class StepRollouts(StepBatch):
    """New episodes of `policy`, with one row for each of their steps. `reference_policy` is the greedy team."""

    _buffers: StepBuffers

    def __init__(
        self,
        buffers: StepBuffers,
        policy: Policy,
        keys: Floats,
        generation: int,
        discount: float,
        reference_policy: Policy,
    ) -> None:
        self.transitions = buffers.run_episodes(policy, keys)
        self._episode_indices, self._prefix_lengths = buffers.simulator.episode_indices, buffers.simulator.lengths
        self._is_last_step = self._prefix_lengths == self.transitions.lengths[self._episode_indices]
        terminal = self._is_last_step & self.transitions.terminated[self._episode_indices]
        flags = StepFlags(self._prefix_lengths == 1, self._is_last_step, terminal)
        super().__init__(buffers, policy, keys, generation, discount, flags, buffers.totals)
        self.simulated_rollout_count = len(self.transitions.lengths)
        self._reference_policy = reference_policy
        if buffers.simulator.checks_outputs:
            self._check_episode_scores()

    def _check_episode_scores(self) -> None:
        """Raise `DomainError` unless the longest prefix of each episode has the score of that episode."""
        prefix_scores, episode_scores = self.scores[:, self._is_last_step], probes.compute_scores(self._buffers.records)
        if self._totals:
            self._totals.check_totals(prefix_scores, episode_scores)
        elif not np.allclose(prefix_scores, episode_scores):
            raise DomainError(
                f"{type(self.domain).__name__}: step-wise rewards would not add up to the score. It must depend only "
                f"on the first record.steps steps of record.path: store what changes in channels of state.bodies"
            )

    def _get_previous_values(self, values: Floats) -> Floats:
        return np.concatenate([values[:1], values[:-1]])

    def experience(self) -> tuple[Floats, Floats]:
        observations, actions = (
            self._tile_objectives(array[self._episode_indices, self._prefix_lengths - 1, None])
            for array in (self.transitions.observations, self.transitions.actions)
        )
        return observations, actions

    def _score_new_episodes(self, policy: Policy, presence: Floats, episode_count: int) -> Floats:
        """Run `policy` under `presence`, (bodies,), and return for each row the G of the prefix of the same length."""
        prefixes, totals = self._buffers.replay_simulator, self._buffers.resimulation_totals
        prefixes.source.run(policy, episode_count, self._keys, np.minimum(presence, 1))
        prefixes.load_prefixes(self._keys)
        self.simulated_rollout_count += episode_count
        scores = totals.compute_counterfactual_scores(presence[None]) if totals else None
        if scores is None:
            scores = probes.compute_counterfactual_scores(
                prefixes, presence[None, None, None], max(int(presence.max()), 1)
            )
        # An episode's last step is compared with the whole counterfactual episode, which may be longer.
        lengths = np.where(self._is_last_step, self.horizon, self._prefix_lengths)
        return scores[0][:, prefixes.find_prefixes(self._episode_indices % episode_count, lengths)].reshape(-1)

    def _resimulate_and_score(self, policy: Policy, counts: Floats) -> Floats:
        return self._score_new_episodes(policy, counts, len(self.transitions.lengths))

    @cached_property
    def reference(self) -> Floats:
        """G of the greedy team, in which no agent explores."""
        return self._score_new_episodes(self._reference_policy, np.ones(self.bodies, np.float32), len(self._keys))
