"""The implementation of `fitness_shaping.Batch`, whose protocols document the members that methods use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ccea.policies.team_policy import is_genome_policy
from ccea.rollouts.buffers import RolloutBuffers
from domains import Controller
from domains.baselines import SubstitutedPolicy
from domains.contract import Policy
from domains.engine import probes
from domains.engine.driver import Probe
from domains.engine.layout import extract_final_states, extract_paths
from domains.engine.loading import load_edited_paths
from domains.engine.streams import Purpose, get_stream_root
from domains.lanes import Floats, Integers, LaneArray
from domains.validation import check_finite, check_shape
from fitness_shaping import Shaping
from fitness_shaping.contract import validate_fitness
from fitness_shaping.memory import SEPARATOR, Memory, MemoryView
from fitness_shaping.requirements import UnmetRequirementError

_MAX_PRESENCE_COUNT = 1_000_000


class RolloutBatch:
    """The latest rollouts in `buffers`, as a `fitness_shaping.Batch`.

    Rows are objective-major: row = objective * rollout count + rollout.

    Args:
        buffers: The simulators that hold the records.
        policy: The policy that produced them, or `None` if they cannot be simulated again.
        keys: The episode keys. Rollout r used `keys[r % len(keys)]`.
        generation: The current generation.
        reference: Maps episode keys to the reference team's G, (objectives, episodes).
        is_experience_recorded: Whether the rollouts have filled `buffers.experience_buffers`.
    """

    def __init__(
        self,
        buffers: RolloutBuffers,
        policy: Policy | None,
        keys: Floats,
        generation: int = 0,
        reference: Callable[[Floats], Floats] | None = None,
        is_experience_recorded: bool = False,
    ) -> None:
        self._is_experience_recorded = is_experience_recorded
        self._buffers, self._simulator = buffers, buffers.simulator
        self._policy, self._keys, self._reference = policy, keys, reference
        self.domain, self.spec, self.generation = buffers.domain, self._simulator.spec, generation
        self.agents, self.bodies, self.horizon = self.spec.agents, self._simulator.bodies, self._simulator.steps
        self._rollout_count = self._simulator.count
        self._objective_count = len(self.spec.objectives)
        self._scores: Floats | None = None
        self._memory: Memory = {}
        self._note_prefix = ""
        #: The arguments of each call to `note`.
        self.notes: list[Memory] = []
        #: The number of rollouts simulated so far, counterfactual ones included.
        self.simulated_rollout_count = self._rollout_count

    # Interface for learners

    @property
    def scores(self) -> Floats:
        """G: (objectives, rollouts)."""
        if self._scores is None:
            self._scores = probes.compute_scores(self._simulator)
        return self._scores

    def apply_shaping(self, method: Callable[[Any], Floats]) -> Floats:
        """Call a method's `fitness` or `rewards`, and return the result as (objectives, rollouts, agents or 1)."""
        values = validate_fitness(method(self), self._row_count, self.agents)
        return values.reshape(self._objective_count, self._rollout_count, -1)

    def compute_preference(self, shaping: Shaping) -> Floats | None:
        """Return the term that `shaping` adds to G to select the best team, if any: (objectives, rollouts)."""
        term = shaping.preference(self)
        return None if term is None else term.reshape(self.scores.shape)

    @property
    def _row_count(self) -> int:
        return self._objective_count * self._rollout_count

    def _tile_objectives(self, array: Any) -> Any:
        """Convert an array, or nested named tuples of arrays, from one entry per rollout to one per row."""
        if isinstance(array, tuple):
            return type(array)(*map(self._tile_objectives, array))
        return array if self._objective_count == 1 else np.concatenate([array] * self._objective_count)

    # BatchContext

    def random(self) -> np.random.Generator:
        return np.random.default_rng([int(get_stream_root(self._buffers.seed, Purpose.SHAPING)), self.generation])

    # RolloutData

    @property
    def objective(self) -> Integers:
        return np.repeat(np.arange(self._objective_count), self._rollout_count)

    @property
    def score(self) -> Floats:
        return self.scores.reshape(-1).copy()

    @cached_property
    def steps(self) -> Integers:
        return self._tile_objectives(self._simulator.get_step_counts())

    @cached_property
    def metrics(self) -> dict[str, Floats]:
        metrics = probes.compute_metrics(self._simulator, self.scores)
        return {name: self._tile_objectives(values) for name, values in metrics.items()}

    @cached_property
    def positions(self) -> Floats:
        return self._tile_objectives(extract_paths(self._simulator)[..., :2])

    def get_positions(self, steps: Integers) -> Floats:
        rollouts = self._tile_objectives(np.arange(self._rollout_count))
        return self._simulator.get_bodies(rollouts, np.clip(steps, 0, self.steps))[..., :2]

    @cached_property
    def state(self) -> Any:
        return self._tile_objectives(extract_final_states(self._simulator))

    def experience(self) -> tuple[Floats, Floats]:
        observations, actions = self._buffers.experience_buffers
        if not self._is_experience_recorded:  # the method did not declare its need, so the episodes are repeated
            recorder = self._buffers.make_experience_recorder(self._get_policy())
            self._buffers.replay_simulator.run(recorder, self._rollout_count, self._keys)
        for rollout, length in enumerate(self._simulator.get_step_counts()):
            observations[rollout, length:] = actions[rollout, length:] = 0
        shape = self._rollout_count, self.horizon, self.agents, -1
        return (
            self._tile_objectives(observations[: self._rollout_count].reshape(shape)),
            self._tile_objectives(actions[: self._rollout_count].reshape(shape)),
        )

    def potentials(self, name: str | None, over_path: bool = False) -> tuple[Floats, Floats]:
        initial, final = probes.compute_potentials(self._simulator, self._buffers.get_potential(name), over_path)
        return self._tile_objectives(initial.T), self._tile_objectives(final.T)

    # RecordCounterfactuals

    def _check_counterfactuals(self, of_agents: bool) -> None:
        # A step-wise learner's policy records its transitions, so the check must not run it.
        teams = self._policy if is_genome_policy(self._policy) else None
        self._buffers.check_counterfactuals(self.generation, of_agents, teams)

    def _validate_presence(self, presence: ArrayLike, allowed_ndims: tuple[int, ...]) -> Floats:
        """Validate `presence`, and return it as float32."""
        counts = np.asarray(presence, np.float32)
        if counts.ndim not in allowed_ndims or counts.shape[-1] != self.bodies or not counts.size:
            raise ValueError(
                f"presence must have a shape like (counterfactuals, bodies={self.bodies}); got {counts.shape}"
            )
        if getattr(presence, "dtype", None) != np.bool_:
            is_valid = (counts >= 0) & (counts <= _MAX_PRESENCE_COUNT) & (counts == np.floor(counts))
            if not is_valid.all():
                index = tuple(np.argwhere(~is_valid)[0].tolist())
                raise ValueError(
                    f"presence must contain integers in [0, {_MAX_PRESENCE_COUNT}]; "
                    f"got {counts[index]} at index {index}"
                )
        return counts

    def marginals(self, clones: int = 0) -> Floats:
        self._check_counterfactuals(of_agents=self.spec.direct)
        self._scores, changes = probes.compute_marginals(self._simulator, clones)
        return changes.swapaxes(2, 3).reshape(1 + clones, -1, self.agents)

    def rescore(self, presence: ArrayLike) -> Floats:
        counts = self._validate_presence(presence, (2, 3, 4))
        self._check_counterfactuals(of_agents=self.spec.direct)
        if counts.ndim == 2:  # shared by all rows
            counts = counts[None]
        if counts.ndim == 3:  # shared by all steps
            counts = counts[:, :, None]
        if len(counts) not in (1, self._row_count) or counts.shape[2] not in (1, self._simulator.steps):
            raise ValueError(
                f"presence must have 1 or {self._row_count} rows, and 1 or {self._simulator.steps} steps; "
                f"got shape {np.shape(presence)}"
            )
        max_count = max(int(counts.max()), 1)
        if len(counts) == 1:
            return (
                probes.compute_counterfactual_scores(self._simulator, counts, max_count).reshape(-1, self._row_count).T
            )
        return np.concatenate(
            [
                probes.compute_counterfactual_scores(self._simulator, objective_counts, max_count)[:, objective].T
                for objective, objective_counts in enumerate(np.split(counts, self._objective_count))
            ]
        )

    def rescore_paths(self, positions: ArrayLike, inserted: Sequence[str] = ()) -> Floats:
        if isinstance(inserted, str):
            raise ValueError(f"inserted must be a list of types, such as [{inserted!r}]; got {inserted!r}")
        edited_positions = np.asarray(positions, np.float32)
        check_shape("positions", edited_positions, (self._row_count, 1 + self.horizon, self.bodies + len(inserted), 2))
        check_finite("positions", edited_positions)
        return self._score_paths(edited_positions, tuple(inserted), removed_body=None)

    def _score_paths(self, positions: Floats, inserted_types: tuple[str, ...], removed_body: int | None) -> Floats:
        if not self.spec.scores_positions:
            raise ValueError(f"the score of {type(self.domain).__name__} does not follow from positions alone")
        edit_simulator, scores = self._buffers.get_edit_simulator(inserted_types), []
        presence = (np.arange(edit_simulator.bodies) != removed_body).astype(np.float32)[None, None, None]
        paths = np.pad(extract_paths(self._simulator), ((0, 0), (0, 0), (0, len(inserted_types)), (0, 0)))
        # After an early end, a record repeats its last step.
        step_indices = np.minimum(np.arange(1 + self.horizon), self._simulator.get_step_counts()[:, None])
        for objective, objective_positions in enumerate(np.split(positions, self._objective_count)):
            paths[..., :2] = np.take_along_axis(objective_positions, step_indices[..., None, None], 1)
            load_edited_paths(edit_simulator, self._simulator, paths)
            scores.append(probes.compute_counterfactual_scores(edit_simulator, presence, 1)[0, objective])
        return np.concatenate(scores)

    def partner_changes(self, partners: ArrayLike) -> Floats:
        counts, type_names = np.ascontiguousarray(partners), self.spec.type_names
        if not type_names:
            raise ValueError(f"this {type(self.domain).__name__} has no types of agents; use marginals(clones)")
        type_one_hot = np.array(self.spec.types)[:, None] == type_names
        if counts.dtype.kind not in "iu" or not counts.size or counts.shape[1:] != type_one_hot.shape:
            raise ValueError(
                f"partners must be integers of shape (edits, agents={self.agents}, types={len(type_names)}); "
                f"got {counts.dtype} of shape {counts.shape}"
            )
        if (is_negative := counts + type_one_hot < 0).any():
            index = tuple(np.argwhere(is_negative)[0].tolist())
            raise ValueError(
                f"partners must be at least 0, or -1 for the agent's own type; got {counts[index]} at index {index}"
            )
        self._check_counterfactuals(of_agents=True)
        if (changes := probes.compute_partner_changes(self._simulator, counts.astype(np.int64))) is not None:
            return changes.swapaxes(2, 3).reshape(len(counts), -1, self.agents)
        return self._compute_partner_changes_by_insertion(counts)

    def _compute_partner_changes_by_insertion(self, counts: Integers) -> Floats:
        """Score one edited record per edit and agent, for a world without a `partner_changes` kernel."""
        if self.spec.agents_fail:
            raise ValueError(
                "an inserted partner would stay active after the agent that it follows has failed. With failures and "
                "a custom score, define the world's partner_changes too, or use Dpp(partners='clones')"
            )
        actual_scores = self.score
        changes = np.zeros((len(counts), self._row_count, self.agents), np.float32)
        for edit, agent in np.argwhere(counts.any(2)):
            inserted_types = tuple(np.repeat(self.spec.type_names, counts[edit, agent].clip(min=0)).tolist())
            positions = self.positions[:, :, [*range(self.bodies), *[agent] * len(inserted_types)]]
            removed_body = agent if counts[edit, agent].min() < 0 else None
            changes[edit, :, agent] = self._score_paths(positions, inserted_types, removed_body) - actual_scores
        return changes

    def measure(self, probe: Probe, count: int) -> Floats:
        if self.spec.influencers:
            self._check_counterfactuals(of_agents=False)
        return self._simulator.measure(probe, count, self._objective_count).reshape(count, -1).T

    def scratch(self, name: str, *shape: int) -> LaneArray:
        return self._simulator.scratch_pool.get_array(f"method {name}", *shape)[0]

    # SimulatedCounterfactuals

    @property
    def reference(self) -> Floats:
        if self._reference is None:
            raise UnmetRequirementError(
                "there is no reference team: it exists during training, or if evaluate is given reference="
            )
        return self._reference(np.resize(self._keys, self._rollout_count)).reshape(-1)

    def resimulate(self, presence: ArrayLike) -> Floats:
        self._check_counterfactuals(of_agents=True)
        counterfactuals = self._validate_presence(presence, (2,))
        return np.column_stack([self._resimulate_and_score(self._get_policy(), counts) for counts in counterfactuals])

    def substitute(self, team: Controller) -> Floats:
        substitute_policy = team.policy(self.domain)
        action_buffer = self._simulator.scratch_pool.get_array(
            "substitute actions", *self._simulator.trajectories.actions.shape
        )[0]
        policies = [
            SubstitutedPolicy(self._get_policy(), substitute_policy, agent, action_buffer)
            for agent in range(self.agents)
        ]
        all_present = np.ones(self.bodies, np.float32)
        return np.column_stack([self._resimulate_and_score(policy, all_present) for policy in policies])

    def _get_policy(self) -> Policy:
        """Return the policy that produced the records."""
        if self._policy is None:
            raise UnmetRequirementError(
                "recorded positions cannot be re-simulated: pass an episode from ccea.rollout, which has its team"
            )
        return self._policy

    def _resimulate_and_score(self, policy: Policy, counts: Floats) -> Floats:
        """Simulate the same episodes with `policy` under the presence `counts`, (bodies,). Return G: (rows,)."""
        self._buffers.replay_simulator.run(
            policy, self._rollout_count, self._keys, np.minimum(counts, 1)
        )  # clones only affect the score
        self.simulated_rollout_count += self._rollout_count
        return probes.compute_counterfactual_scores(
            self._buffers.replay_simulator, counts[None, None, None], max(int(counts.max()), 1)
        ).reshape(-1)

    # LearningChannel

    @property
    def memory(self) -> Memory:
        return MemoryView(self._memory)

    @memory.setter
    def memory(self, memory: Memory) -> None:
        self._memory = memory

    def note(self, **arrays: Any) -> None:
        copies = {self._note_prefix + name: np.array(values) for name, values in arrays.items()}
        for name, array in copies.items():
            if array.shape[:1] != (self._row_count,):
                raise ValueError(
                    f"the note {name!r} must have a first axis of {self._row_count} rows; got shape {array.shape}. "
                    "Filter or aggregate the rows in Shaping.learn(), which receives those of the whole generation"
                )
        self.notes.append(copies)

    @contextmanager
    def enter_scope(self, name: str) -> Iterator[None]:
        memory, prefix = self._memory, self._note_prefix
        self._memory, self._note_prefix = memory.get(name, {}), prefix + name + SEPARATOR
        try:
            yield
        finally:
            self._memory, self._note_prefix = memory, prefix
