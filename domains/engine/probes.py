"""Measurements that every domain supports: scores, counterfactual scores, metrics and potentials."""

from typing import Any, NamedTuple

import numpy as np

from domains.contract import Potential, Presence, Record, has_shortcut
from domains.engine.simulation import Simulator
from domains.lanes import WIDTH, Floats, Integers, LaneArray, any_lane, fill, gather_rows, where, zeros

#: Counterfactuals share one call of a batched `Domain.host_score`, up to this many values in its paths.
_MAX_SCORE_BATCH_VALUES = 1 << 17


class _ScoreProbe(NamedTuple):
    """Calls `world.score` once per counterfactual presence."""

    presences: Floats  # ((rollouts or 1) * counterfactuals, (steps or 1) * bodies)
    stride: int  # rows of `presences` per rollout, or 0 if all rollouts share them
    counts: LaneArray  # (steps or 1, bodies) the current counterfactual
    max_count: int
    flat_counts: LaneArray  # a one-dimensional view of `counts`
    row_indices: Integers  # (WIDTH,) each lane's row of `presences`

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        for counterfactual in range(len(out)):
            if self.stride:
                for lane in range(WIDTH):
                    self.row_indices[lane] = record.teams[lane] * self.stride + counterfactual
                gather_rows(self.presences, self.row_indices, self.flat_counts)
            else:
                for index in range(len(self.flat_counts)):
                    self.flat_counts[index] = self.presences[counterfactual, index]
            world.score(record, Presence(self.counts, self.max_count), out[counterfactual])


class _MarginalsProbe(NamedTuple):
    """Calls `world.marginals`. The score goes to `out[0, :, 0]`, and its changes to `out[1:]`."""

    full_presence: LaneArray  # (1, bodies)
    scores: LaneArray  # (objectives,)

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        fill(self.full_presence, 1.0)
        fill(self.scores, 0.0)
        world.marginals(record, Presence(self.full_presence, 1), self.scores, out[1:])
        for objective in range(len(self.scores)):
            out[0, objective, 0] = self.scores[objective]


class _PartnerChangesProbe(NamedTuple):
    partners: Integers  # (edits, agents, types)

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        world.partner_changes(record, self.partners, out)


class _MetricsProbe(NamedTuple):
    scores: Floats  # (rollouts, objectives)
    block_scores: LaneArray  # (objectives,)

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        gather_rows(self.scores, record.teams, self.block_scores)
        world.metrics(record, self.block_scores, out)


class _PotentialsProbe(NamedTuple):
    potential: Potential
    over_path: bool
    values: LaneArray  # (agents,) the potential in the current row

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        initial, final = out[0], out[1]
        fill(final, 0.0)
        # The last row cannot stand in for the final state: lanes end at different steps, and a potential may use `row`.
        for row in range(1, len(record.path)):
            is_included = record.steps >= row if self.over_path else record.steps == row
            if any_lane(is_included):
                fill(self.values, 0.0)
                self.potential.evaluate(world, record, row, self.values)
                for agent in range(len(final)):
                    final[agent] += where(is_included, self.values[agent], 0.0)
        self.potential.evaluate(world, record, 0, initial)
        for agent in range(len(final)):
            final[agent] /= where(self.over_path, record.steps, 1.0)


def _make_score_probe(simulator: Simulator, counts: Floats, max_count: int) -> _ScoreProbe:
    rollout_count, counterfactual_count, step_count, body_count = counts.shape
    lane_counts, flat_counts = simulator.scratch_pool.get_array("presence", step_count, body_count)
    presences = np.ascontiguousarray(counts, np.float32).reshape(-1, step_count * body_count)
    stride = counterfactual_count if rollout_count > 1 else 0
    return _ScoreProbe(presences, stride, lane_counts, max_count, flat_counts, np.empty(WIDTH, np.int64))


def _make_full_presence(simulator: Simulator) -> Floats:
    return np.ones((1, 1, 1, simulator.bodies), np.float32)


def _write_batch_scores(simulator: Simulator, counts: Floats, scores: Floats) -> None:
    """Write `scores` with few calls of `Domain.host_score`, each for episodes of one length."""
    step_counts = simulator.get_step_counts()
    for step_count in set(step_counts.tolist()):
        (rollouts,) = (step_counts == step_count).nonzero()
        paths = simulator.get_paths(rollouts, step_count + 1)
        steps = 0 if counts.shape[2] == 1 else slice(step_count)
        presences = (counts[rollouts] if len(counts) > 1 else counts)[:, :, steps].swapaxes(0, 1)
        group_size = max(_MAX_SCORE_BATCH_VALUES // paths.size, 1)
        for start in range(0, len(scores), group_size):
            group = presences[start : start + group_size]
            batch_paths: Any = np.empty((len(group), *paths.shape))
            batch_presences: Any = np.empty((len(group), len(paths), *group.shape[2:]))
            batch_paths[...], batch_presences[...] = paths, group
            values = simulator.domain.host_score(
                batch_paths.reshape(-1, *paths.shape[1:]), batch_presences.reshape(-1, *group.shape[2:])
            )
            values = np.asarray(values).reshape(len(group), len(paths), -1)
            scores[start : start + group_size, :, rollouts] = values.swapaxes(1, 2)


def _compute_host_scores(simulator: Simulator, counts: Floats) -> Floats:
    """Score each rollout and counterfactual in Python, with `Domain.host_score`."""
    scores = np.empty((counts.shape[1], len(simulator.spec.objectives), simulator.count), np.float32)
    if simulator.domain.hosts_batches:
        _write_batch_scores(simulator, counts, scores)
        return scores
    for rollout, step_count in enumerate(simulator.get_step_counts().tolist()):
        path = simulator.get_bodies(np.array(rollout), np.arange(step_count + 1))
        for counterfactual, step_presences in enumerate(counts[rollout % len(counts)]):
            presence = step_presences[0] if len(step_presences) == 1 else step_presences[:step_count]
            scores[counterfactual, :, rollout] = simulator.domain.host_score(path.copy(), presence.copy())
    return scores


def compute_counterfactual_scores(simulator: Simulator, counts: Floats, max_count: int) -> Floats:
    """Score the simulator's trajectories under counterfactual presences.

    Args:
        simulator: Holds the trajectories.
        counts: How often each body counts, of shape (rollouts or 1, counterfactuals, steps or 1, bodies).
        max_count: The maximum of `counts`.

    Returns:
        Scores of shape (counterfactuals, objectives, rollouts).
    """
    if simulator.spec.scored_by_host:
        scores = _compute_host_scores(simulator, counts)
    else:
        probe = _make_score_probe(simulator, counts, max_count)
        scores = simulator.measure(probe, counts.shape[1], len(simulator.spec.objectives))
    return simulator.checker.require_finite(scores, "the score with a body removed or cloned")


def compute_scores(simulator: Simulator) -> Floats:
    """Return the team score G, of shape (objectives, rollouts)."""
    if simulator.spec.scored_by_host:
        scores = _compute_host_scores(simulator, _make_full_presence(simulator))
    else:
        if "score" not in simulator.probes:
            simulator.probes["score"] = _make_score_probe(simulator, _make_full_presence(simulator), 1)
        scores = simulator.measure(simulator.probes["score"], 1, len(simulator.spec.objectives))
    return simulator.checker.require_finite(scores[0], "the score")


def compute_marginals(simulator: Simulator, clones: int, use_fast_path: bool = True) -> tuple[Floats, Floats]:
    """Compute G, and its change when each agent is removed or cloned.

    Args:
        simulator: Holds the trajectories.
        clones: The maximum number of clones.
        use_fast_path: Whether to use the world's `marginals` kernel, if it has one.

    Returns:
        G, of shape (objectives, rollouts), and the changes, of shape (1 + clones, objectives, agents, rollouts).
        Index 0 is the change without the agent, and index n the change with n clones of it.
    """
    agent_count, objective_count = simulator.spec.agents, len(simulator.spec.objectives)
    if use_fast_path and simulator.has_marginals:
        if "marginals" not in simulator.probes:
            simulator.probes["marginals"] = _MarginalsProbe(zeros(1, simulator.bodies), zeros(objective_count))
        out = simulator.measure(simulator.probes["marginals"], 2 + clones, objective_count, agent_count)
        simulator.checker.require_finite(out, "the output of marginals")
        return out[0, :, 0], out[1:]
    one_hot = np.eye(agent_count, simulator.bodies, dtype=np.float32)[None, :, None]
    count_changes = (-1, *range(1, clones + 1))
    if simulator.domain.hosts_batches:  # one call for G and for all counterfactuals
        counts = np.concatenate(
            [_make_full_presence(simulator), *(1 + change * one_hot for change in count_changes)], 1
        )
        values = _compute_host_scores(simulator, counts)
        simulator.checker.require_finite(values, "the score, or the score with an agent removed or cloned,")
        return values[0], (values[1:] - values[0]).reshape(1 + clones, agent_count, objective_count, -1).swapaxes(1, 2)
    scores = compute_scores(simulator)
    counterfactual_scores = [
        compute_counterfactual_scores(simulator, 1 + change * one_hot, max(1 + change, 1)) for change in count_changes
    ]
    return scores, (np.stack(counterfactual_scores) - scores).swapaxes(1, 2)


def compute_partner_changes(simulator: Simulator, partners: Integers) -> Floats | None:
    """Return the change in G when `partners[edit, agent, type]` bodies follow each agent's path.

    The shape is (edits, objectives, agents, rollouts). Return `None` if the world has no fast path for its score.
    """
    world, spec = simulator.world, simulator.spec
    if not has_shortcut(world, "partner_changes") or not getattr(world, "takes_partners", True):
        return None
    changes = simulator.measure(_PartnerChangesProbe(partners), len(partners), len(spec.objectives), spec.agents)
    return simulator.checker.require_finite(changes, "the output of partner_changes")


def compute_metrics(simulator: Simulator, scores: Floats) -> dict[str, Floats]:
    """Return each of `Spec.metrics`, of shape (rollouts,). `scores` is G, of shape (objectives, rollouts)."""
    names = simulator.spec.metrics
    if not names:
        return {}
    probe = _MetricsProbe(scores.T.copy(), simulator.scratch_pool.get_array("score", len(scores))[0])
    return {
        name: simulator.checker.require_finite(values, f"the metric {name!r}")
        for name, values in zip(names, simulator.measure(probe, len(names)), strict=True)
    }


def compute_potentials(simulator: Simulator, potential: Potential, over_path: bool) -> Floats:
    """Return the initial and the final potential, of shape (2, agents, rollouts).

    If `over_path`, the mean over the steps replaces the final potential.
    """
    agent_count = simulator.spec.agents
    values = simulator.scratch_pool.get_array("potential", agent_count)[0]
    return simulator.measure(_PotentialsProbe(potential, over_path, values), 2, agent_count)
