"""Episodes that receive their actions from the caller, one step at a time. `PPO` and the exports are built on them."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ccea.rollouts.arguments import MAX_RECORD_BYTES, check_domain_and_shaping
from ccea.rollouts.buffers import RolloutBuffers
from ccea.rollouts.running_totals import RunningTotals
from ccea.rollouts.step_rewards import Flags, StepBatch, StepFlags, detect_truncations
from domains import Domain
from domains.engine import probes
from domains.engine.buffers import compute_block_bytes
from domains.engine.copies import CopySimulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import Floats, Integers, is_built_in
from fitness_shaping import Shaping
from fitness_shaping.contract import create_memory, describe_unmet_requirements
from fitness_shaping.requirements import Requirement, UnmetRequirementError

#: The size of the sample in `check_independent_rewards`.
_CHECKED_COPIES, _CHECKED_STEPS = 4, 16


class VectorTransition(NamedTuple):
    """The result of one step in each copy."""

    #: The observations after the step, also where it was the last: (copies, agents, inputs).
    observations: Floats
    #: (copies, agents)
    rewards: Floats
    #: Whether the step reached a terminal state: (copies,).
    terminated: Flags
    #: Whether a time limit interrupted the episode in this step: (copies,).
    truncated: Flags
    #: G of the episode so far: (copies,).
    scores: Floats


class _LatestStepBatch(StepBatch):
    """The latest step in each slot of a `CopySimulator`.

    The n-th call of `before` returns the values that the n-th call received in the previous step.
    """

    _simulator: CopySimulator
    #: The arguments of `before` in this step and in the previous one. The latter is `None` if all steps are first.
    history: list[Floats]
    previous_history: list[Floats] | None

    def _get_previous_values(self, values: Floats) -> Floats:
        call_index = len(self.history)
        self.history.append(values.copy())
        if self.previous_history is None:
            return values
        if call_index >= len(self.previous_history) or self.previous_history[call_index].shape[1:] != values.shape[1:]:
            raise self._make_history_error()
        previous_values = self.previous_history[call_index]
        if len(previous_values) == len(values):
            return previous_values
        # The number of blocks has changed. Copies that continue their episode have kept their slots.
        shape = len(self.spec.objectives), -1, *values.shape[1:]
        source, resized = previous_values.reshape(shape), values.copy().reshape(shape)
        slot_count = min(source.shape[1], resized.shape[1])
        resized[:, :slot_count] = source[:, :slot_count]
        return resized.reshape(values.shape)

    def _make_history_error(self) -> ValueError:
        expected, actual = (
            [values.shape[1:] for values in history] for history in (self.previous_history or [], self.history)
        )
        return ValueError(
            f"rewards must make the same calls of steps.before in every step; the previous step passed rows of shapes "
            f"{expected}, and this one {actual}"
        )

    def compute_rewards(self, shaping: Shaping, rollout_indices: Integers | slice = slice(None)) -> Floats:
        rewards = super().compute_rewards(shaping, rollout_indices)
        if self.previous_history is not None and len(self.history) != len(self.previous_history):
            raise self._make_history_error()
        return rewards

    def experience(self) -> tuple[Floats, Floats]:
        simulator = self._simulator
        observations, actions = (
            self._tile_objectives(array[: simulator.count].reshape(simulator.count, 1, self.agents, -1).copy())
            for array in (simulator.slot_observations, simulator.slot_actions)
        )
        return observations, actions


class VectorEpisodes:
    """Copies of the world of one trial, with the step rewards of a shaping method.

    Args:
        domain: The task.
        shaping: A method that `check_steppable` accepts.
        seed: The seed of the trial.
        copy_count: The number of simultaneous episodes.
        discount: γ, as `shaping.rewards` receives it.
    """

    def __init__(self, domain: Domain, shaping: Shaping, seed: int, copy_count: int, discount: float) -> None:
        check_copy_memory(domain, copy_count)
        self.domain, self.shaping, self.seed, self.discount = domain, shaping, seed, discount
        #: The generation that `shaping.rewards` receives. Change it only before resetting all copies.
        self.generation = 0
        self._buffers = RolloutBuffers(domain, seed, 1)
        self.simulator = self._buffers.simulator = CopySimulator(domain, self._buffers.simulator.world, copy_count)
        latest_step = self.simulator.latest_step
        self._totals = None if latest_step is None else RunningTotals(latest_step, self.simulator)
        #: Whether each copy has an unfinished episode.
        self.running = np.zeros(copy_count, np.bool_)
        self._keys = np.zeros(copy_count, np.float32)
        self._before_history: list[Floats] = []
        self._action_history: deque[Floats] = deque(maxlen=self.simulator.steps)

    def reset(self, copy_indices: Integers, keys: Floats) -> Floats:
        """Start the episode `keys[i]` in the copy `copy_indices[i]`, and return the observations of those copies."""
        self.simulator.reset_copies(copy_indices, keys)
        self._keys[copy_indices], self.running[copy_indices] = keys, True
        if self._totals:
            self._totals.reset_copies(copy_indices)
        return self.simulator.observe_copies(copy_indices)

    def step(self, actions: Floats) -> VectorTransition:
        """Advance the running copies by `actions`, (copies, agents, actions), which must be valid and is not copied.

        A finished copy gets zero rewards and no flags. It must be reset before any copy of its block would exceed
        `spec.steps`, which holds if finished copies are reset at once, or if all copies are always reset together.
        """
        simulator, was_running = self.simulator, self.running
        self._action_history.append(actions)
        simulator.step_copies(actions)
        ended, step_counts = simulator.ended, simulator.step_counts
        truncated = finished = was_running & (ended | (step_counts == simulator.steps))
        if has_finished_copies := finished.any():
            truncated = finished & detect_truncations(simulator.spec, ended, simulator.read_time_limit_flags())
        terminated, self.running = finished & ~truncated, was_running & ~finished

        batch = self._make_batch(finished, terminated)
        batch.history, batch.previous_history = [], self._before_history if step_counts.max() > 1 else None
        rewards = np.zeros((len(actions), simulator.spec.agents), np.float32)
        if was_running.all():  # this avoids indexing by a mask, which is slow
            rewards[...] = batch.compute_rewards(self.shaping, simulator.slots)
        else:
            rewards[was_running] = batch.compute_rewards(self.shaping, simulator.slots[was_running])
        self._before_history = batch.history
        if self._totals and simulator.checks_outputs and has_finished_copies:
            slots = simulator.slots[finished]
            self._totals.check_totals(batch.scores[:, slots], probes.compute_scores(simulator)[:, slots])
        scores = self.domain.combine(batch.scores)[simulator.slots]
        return VectorTransition(simulator.observe_copies(), rewards, terminated, truncated, scores)

    def _make_batch(self, finished: Flags, terminated: Flags) -> _LatestStepBatch:
        simulator = self.simulator
        last, terminal = np.zeros((2, simulator.count), np.bool_)
        last[simulator.slots], terminal[simulator.slots] = finished, terminated
        flags = StepFlags(simulator.get_step_counts() <= 1, last, terminal)
        if self._totals:
            self._totals.start_step()
        return _LatestStepBatch(self._buffers, None, self._keys, self.generation, self.discount, flags, self._totals)

    def __reduce__(self) -> Any:
        """Pickle the inputs of the current episodes, since compiled code and aligned arrays cannot be pickled."""
        arguments = self.domain, self.shaping, self.seed, len(self._keys), self.discount
        state = self.generation, self._keys, self.simulator.step_counts, list(self._action_history)
        return VectorEpisodes, arguments, state if self.simulator.count else None

    def __setstate__(self, state: Any) -> None:
        """Replay the current episodes."""
        self.generation, keys, step_counts, action_history = state
        for remaining_steps in range(step_counts.max(), -1, -1):
            # Copies whose episode starts later take part in each step, and are reset after it.
            if len(pending := np.flatnonzero(step_counts <= remaining_steps)):
                self.reset(pending, keys[pending])
            if remaining_steps:
                self.step(action_history[-remaining_steps])


def check_copy_memory(domain: Domain, copy_count: int) -> None:
    """Raise `ValueError` if the records of `copy_count` copies could exceed `MAX_RECORD_BYTES` bytes."""
    if (byte_count := copy_count * compute_block_bytes(domain)) > MAX_RECORD_BYTES:
        raise ValueError(
            f"copies={copy_count:,} of this {type(domain).__name__} could take {byte_count / 1e9:.3g} GB, above the "
            f"limit of {MAX_RECORD_BYTES / 1e9:g} GB"
        )


def check_independent_rewards(domain: Domain, shaping: Shaping) -> None:
    """Raise `ValueError` if a copy's rewards depend on the other copies, in a few steps of random actions."""
    spec, rng = domain.spec, np.random.default_rng(0)
    if shaping.get_requirements(spec) is not None and is_built_in(type(shaping)):
        return
    keys = EpisodeKeyStream(0, Purpose.TRAINING).generate_keys(_CHECKED_COPIES)
    batch, single = (VectorEpisodes(domain, shaping, 0, copy_count, 1.0) for copy_count in (len(keys), 1))
    batch.reset(np.arange(len(keys)), keys)
    single.reset(np.arange(1), keys[-1:])
    shape = len(keys), spec.agents, spec.actions
    for _ in range(_CHECKED_STEPS):
        sample = rng.integers(spec.outputs, size=shape) if spec.discrete else rng.uniform(-1, 1, shape)
        actions = sample.astype(np.float32)
        batch_transition, single_transition = batch.step(actions), single.step(actions[-1:])
        tolerance = 1e-4 * np.abs(batch_transition.rewards).max() + 1e-5 * np.abs(batch_transition.scores).max()
        if np.abs(batch_transition.rewards[-1] - single_transition.rewards[0]).max() > tolerance:
            raise ValueError(
                f"{shaping.label} must compute each row from that row and steps.before alone, but the same step got "
                f"the rewards {single_transition.rewards[0]} alone and {batch_transition.rewards[-1]} in a batch"
            )
        if not single.running[0]:
            return


def check_steppable(domain: Domain, shaping: Shaping) -> None:
    """Raise `ValueError` unless `shaping` can compute step rewards without access to the policies."""
    check_domain_and_shaping(domain, shaping)
    shaping.check_stepwise()
    if create_memory(shaping, domain):
        reason = "it learns during a run"
    elif unmet := describe_unmet_requirements(shaping, domain.spec, available=Requirement.EXPERIENCE):
        reason = f"unavailable: {unmet}"
    else:
        reason = _detect_unmet_requirement(domain, shaping) if shaping.get_requirements(domain.spec) is None else ""
    if reason:
        raise ValueError(
            f"{shaping!r} cannot be exported ({reason}); use a method that reads the record alone, such as G()"
        )


def _detect_unmet_requirement(domain: Domain, shaping: Shaping) -> str:
    """Run one step of a method that declares no requirements. Return what it lacked, or an empty string."""
    episodes = VectorEpisodes(domain, shaping, 0, 1, 1.0)
    episodes.reset(np.arange(1), np.zeros(1, np.float32))
    try:
        episodes.step(np.zeros((1, domain.spec.agents, domain.spec.actions), np.float32))
    except UnmetRequirementError as error:
        return str(error)
    return ""
