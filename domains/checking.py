"""Checks that a domain satisfies the contract in `domains.contract`.

Every entry point calls `ensure_checked` for a user's domain. The checks of counterfactuals are deferred until a shaping
method requests one, because a domain that ignores presences is still correct under G.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from domains import lanes
from domains.baselines import ConstantAction, RandomActions
from domains.contract import Domain, DomainError, Policy, Tick, X, Y
from domains.engine import probes
from domains.engine.fault_checks import CheckLevel, select_check_level
from domains.engine.layout import extract_paths
from domains.engine.loading import load_positions
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import WIDTH, Floats, Integers, KernelError, LaneArray, floats
from domains.validation import check_instance

#: The parameters of each kernel, after `self`.
_SIGNATURES = {
    "reset": ("state", "tick"),
    "observe": ("state", "tick", "out"),
    "step": ("state", "tick", "actions"),
    "score": ("record", "presence", "out"),
    "marginals": ("record", "presence", "out", "changes"),
    "metrics": ("record", "score", "out"),
    "influences": ("record", "row", "agent", "body"),
}
#: The maximum number of bodies that a check removes or clones, one at a time.
_MAX_SAMPLED_BODIES = 6
#: The largest change per step must span at least this many float32 spacings (ulps).
_MIN_ULPS_PER_STEP = 64
#: The checks that have passed, each with the code versions and the domain that it passed for.
_passed_checks: set[tuple[Any, ...]] = set()


def check_domain(domain: Domain, seed: int = 0) -> None:
    """Check that a domain satisfies the contract, including the parts that only some shaping methods rely on.

    It runs complete episodes and checks indices, shapes, finiteness, float32 resolution, determinism, independence of
    rollouts, fast paths such as `marginals`, and that a removed agent has no effect.

    Args:
        domain: The domain to check.
        seed: The seed of the world and of the episodes.

    Raises:
        TypeError: If `domain` is not an instance of `Domain`.
        DomainError: If a check fails. The message names the cause.
        KernelError: If a kernel cannot be compiled.

    Example:
        >>> from domains import GaussianSqueeze, check_domain
        >>> check_domain(GaussianSqueeze(agents=5))
    """
    check_instance("domain", domain, Domain, "an instance of a Domain")
    simulator = _check_basics(domain, seed)
    if domain.spec.direct:
        check_removal(simulator, range(domain.spec.agents))
    check_agent_removal(domain, seed)


def ensure_checked(domain: Domain) -> None:
    """Run the checks that every shaping method needs on a user's domain, once per code version and settings."""
    _run_check_once(_check_basics, domain)


def ensure_agent_removal_checked(domain: Domain) -> None:
    """Check once that removing an agent from a user's domain removes its effect."""
    _run_check_once(check_agent_removal, domain)


def ensure_position_scoring_checked(domain: Domain) -> None:
    """Check once that the score of a user's domain is a function of the recorded positions."""
    _run_check_once(_check_positions_determine_score, domain)


def check_trained_policy(domain: Domain, policy: Policy, seed: int, noiseless: bool) -> None:
    """Repeat the rollout checks of a user's domain with a trained `policy`, which reaches other states.

    `noiseless` states that the policy draws no random numbers.
    """
    if select_check_level(domain) >= CheckLevel.OUTPUTS:
        simulator, keys = _make_simulator(domain, seed, CheckLevel.OUTPUTS)
        if noiseless and not domain.spec.stochastic:
            _check_noiseless(simulator, policy, keys)
        _check_rollouts(simulator, policy, keys)


def _require(domain: Domain, condition: Any, message: str) -> None:
    """Raise `DomainError` with `message` unless all of `condition` is true."""
    if not np.all(condition):
        raise DomainError(f"{type(domain).__name__}: {message}")


def _run_check_once(check: Callable[[Domain, int], Any], domain: Domain) -> None:
    if select_check_level(domain) >= CheckLevel.OUTPUTS:
        kernel_version = lanes.get_code_version(lanes.get_type_key((domain.world(0),)))
        key = check, kernel_version, lanes.get_code_version(type(domain), with_libraries=False), domain
        if key not in _passed_checks:
            check(domain, 0)
            _passed_checks.add(key)


def _make_simulator(domain: Domain, seed: int, check_level: CheckLevel) -> tuple[Simulator, Floats]:
    """Return a simulator and episode keys: one full and one partial block, or 2 episodes for a slow, hosted domain."""
    is_slow = domain.spec.hosted and not domain.hosts_batches
    keys = EpisodeKeyStream(seed, Purpose.TRAINING).generate_keys(2 if is_slow else WIDTH + 3)
    return Simulator(domain, domain.world(seed), len(keys), check_level=check_level), keys


def _run_random_policy(domain: Domain, seed: int) -> tuple[Simulator, Policy, Floats]:
    simulator, keys = _make_simulator(domain, seed, CheckLevel.INDICES)
    policy = RandomActions().policy(domain)
    try:
        simulator.run(policy, len(keys), keys)
    except KernelError as error:
        is_in_driver = getattr(error.function, "__name__", "") == "advance_block"
        _require(domain, not is_in_driver, "step must return whether the episode has ended: False, or a comparison")
        raise
    return simulator, policy, keys


def _sample_bodies(bodies: range) -> Iterable[int]:
    """Return up to `_MAX_SAMPLED_BODIES` evenly spaced indices of `bodies`, including the first and the last."""
    return dict.fromkeys(np.linspace(bodies[0], bodies[-1], _MAX_SAMPLED_BODIES).astype(int).tolist() if bodies else ())


def _check_basics(domain: Domain, seed: int) -> Simulator:
    """Run the checks that need no counterfactual, and return a simulator with the trajectories of a random policy."""
    _check_structure(domain, seed)
    simulator, policy, keys = _run_random_policy(domain, seed)
    paths = extract_paths(simulator)
    _check_position_resolution(domain, paths)
    _check_channel_resolution(domain, paths)
    _check_outputs_are_written(simulator, policy, keys)
    _check_constant_actions(simulator, keys)
    _check_rollouts(simulator, policy, keys)
    return simulator


def _check_structure(domain: Domain, seed: int) -> None:
    """Check the types of the world and the state, and the signatures of the kernels."""
    spec, world, state = domain.spec, domain.world(seed), domain.state()
    for name, value in (("world", world), ("state", state)):
        _require(domain, hasattr(value, "_fields"), f"{name}() must return a named tuple; got {type(value).__name__}")
    _require(domain, _has_only_arrays(state), "a state may hold only arrays, such as those from lanes.zeros")
    bodies: Any = getattr(state, "bodies", np.zeros(0))
    _require(
        domain,
        bodies.dtype == lanes.DTYPE and bodies.ndim == 2 and len(bodies) >= spec.agents and bodies.shape[1] >= 2,
        f"state.bodies must be lanes.zeros({spec.agents} or more, 2 or more); got dtype {bodies.dtype} and shape "
        f"{bodies.shape}",
    )
    is_required = {"marginals": False, "metrics": bool(spec.metrics), "influences": bool(spec.influencers)}
    for name, parameters in _SIGNATURES.items():
        method = getattr(world, name, None)
        if callable(method) or is_required.get(name, True):
            is_valid = callable(method) and len(inspect.signature(method).parameters) == len(parameters)
            _require(domain, is_valid, f"its world needs the method {name}(self, {', '.join(parameters)})")
    _require(
        domain,
        bool(spec.metrics) or not callable(getattr(world, "metrics", None)),
        "its world has the method metrics, so the spec must name them: metrics=(...)",
    )
    _require(
        domain,
        lanes.compute_fingerprint(world, state).digest
        == lanes.compute_fingerprint(domain.world(seed), domain.state()).digest,
        "world() or state() differs from call to call: derive all random values from the seed argument of world()",
    )


def _has_only_arrays(state: Any) -> bool:
    return all(map(_has_only_arrays, state)) if hasattr(state, "_fields") else isinstance(state, np.ndarray)


def _check_position_resolution(domain: Domain, paths: Floats) -> None:
    """Check that float32 resolves the movement in x and y. `paths` is (rollouts, rows, bodies, channels)."""
    for axis in (X, Y):
        max_changes = np.abs(np.diff(paths[..., axis], axis=1)).max((0, 1))  # (bodies,)
        is_mobile = (max_changes > 0) | (np.arange(len(max_changes)) < domain.spec.agents)
        magnitude = np.abs(paths[:, :, is_mobile, axis]).max()
        min_change = _MIN_ULPS_PER_STEP * np.spacing(magnitude)
        # If nothing moves, every step may have been rounded to 0, so a step of 1 must be resolvable.
        _require(
            domain,
            max_changes.max() >= min_change if max_changes.any() else min_change < 1,
            f"float32 is too coarse for steps of {max_changes.max():g} at a coordinate of {magnitude:g}: move the "
            f"origin nearer to the bodies",
        )


def _check_channel_resolution(domain: Domain, paths: Floats) -> None:
    """Check that float32 resolves the changes in the channels after x and y, for each body separately.

    These channels have no known meaning, so the check accepts a magnitude below 2**17, where small changes may be the
    rounding noise of a constant, and constants and integer counters below 2**24, where float32 holds every integer.
    """
    values = paths[..., 2:]
    max_changes = np.abs(np.diff(values, axis=1)).max((0, 1))  # (bodies, channels - 2)
    magnitudes = np.abs(values).max((0, 1))
    min_changes = _MIN_ULPS_PER_STEP * np.spacing(magnitudes)
    is_exact = ((max_changes == 0) | (values == np.floor(values)).all((0, 1))) & (magnitudes < 2**24)
    is_too_coarse = (max_changes < min_changes) & (min_changes >= 1) & ~is_exact
    if is_too_coarse.any():
        body, index = np.argwhere(is_too_coarse)[0]
        raise DomainError(
            f"{type(domain).__name__}: float32 is too coarse for steps of {max_changes[body, index]:g} at a value of "
            f"{magnitudes[body, index]:g} in channel {2 + index} of body {body}: subtract an offset from it, or use a "
            f"larger unit"
        )


def _check_outputs_are_written(simulator: Simulator, policy: Policy, keys: Floats) -> None:
    """Check that no output keeps both of two sentinel values, which would mean that no kernel sets or adds to it."""
    spec, original = simulator.spec, simulator.trajectories
    is_unwritten: dict[str, Any] = {}
    for sentinel in (np.float32(-0.0), np.float32(1e-30)):
        simulator.trajectories = original._replace(fill_value=float(sentinel))
        simulator.run(policy, 1, keys)
        scores = probes.compute_scores(simulator)
        outputs = {
            f"observe must write all of out, {(spec.agents, spec.inputs)}": floats(original.observations)[..., 0],
            f"score must write a value for each of {spec.objectives}": scores,
            f"metrics must write a value for each of {spec.metrics}": list(
                probes.compute_metrics(simulator, scores).values()
            ),
        }
        for message, values in outputs.items():
            is_sentinel = np.array(values, np.float32).view(np.uint32) == sentinel.view(np.uint32)
            is_unwritten[message] = is_sentinel & is_unwritten.get(message, True)
    simulator.trajectories = original
    for message, mask in is_unwritten.items():
        # In a one-hot code each agent sets only some inputs, so only an entire row or column counts as missing.
        is_missing = mask.all(0).any() or mask.all(1).any() if message.startswith("observe") else mask.any()
        _require(simulator.domain, not is_missing, message)


def _measure_outputs(simulator: Simulator) -> list[Floats]:
    """Return the scores and each metric, all with a first axis of rollouts."""
    scores = probes.compute_scores(simulator)
    return [scores.T, *probes.compute_metrics(simulator, scores).values()]


def _run_and_measure(simulator: Simulator, policy: Policy, keys: Floats) -> list[Floats]:
    """Return the paths, the scores and each metric, all with a first axis of rollouts."""
    simulator.run(policy, len(keys), keys)
    return [extract_paths(simulator), *_measure_outputs(simulator)]


def _check_constant_actions(simulator: Simulator, keys: Floats) -> None:
    """Run constant actions, which draw no noise, and often reach terminal states that a random walk does not."""
    domain, spec = simulator.domain, simulator.spec
    actions = sorted({0, min(1, spec.outputs - 1), spec.outputs - 1}) if spec.discrete else [0, 1, -1]
    for action in actions:
        policy = ConstantAction(action=float(action)).policy(domain)
        if not spec.stochastic:
            _check_noiseless(simulator, policy, keys)
            _check_padding_is_ignored(simulator)
        elif not spec.hosted and _try_run(simulator, policy, keys):
            _check_padding_is_ignored(simulator)


def _try_run(simulator: Simulator, policy: Policy, keys: Floats) -> bool:
    """Return whether `policy` runs without a fault. An action of exactly 0 may cause one that training never meets."""
    with contextlib.suppress(DomainError):
        _run_and_measure(simulator, policy, keys)
        return True
    return False


def _check_noiseless(simulator: Simulator, policy: Policy, keys: Floats) -> None:
    are_equal = all((values == values[0]).all() for values in _run_and_measure(simulator, policy, keys))
    _require(simulator.domain, are_equal, "episodes differ from each other, so the spec needs stochastic=True")


def _measure_truncated_outputs(simulator: Simulator, step_count: int) -> list[Floats]:
    """Return `_measure_outputs` for paths of `step_count` steps. It is valid only for episodes of that length."""
    original = simulator.trajectories
    steps = lanes.zeros(len(original.steps))
    floats(steps)[...] = step_count
    simulator.trajectories = original._replace(steps=steps, rows=np.full_like(original.rows, 1 + step_count))
    simulator.checker.is_enabled = False  # the outputs of the other episodes may be NaN
    try:
        return _measure_outputs(simulator)
    finally:
        simulator.trajectories, simulator.checker.is_enabled = original, True


def _check_padding_is_ignored(simulator: Simulator) -> None:
    """Check that scores and metrics do not depend on the rows that pad an episode to the horizon."""
    step_counts = simulator.get_step_counts()
    if simulator.spec.scored_by_host or (step_counts == simulator.steps).all():
        return
    padded_outputs = _measure_outputs(simulator)
    for step_count in np.unique(step_counts[step_counts < simulator.steps]).tolist():
        rollouts, outputs = step_counts == step_count, _measure_truncated_outputs(simulator, step_count)
        _require(
            simulator.domain,
            all(np.array_equal(a[rollouts], b[rollouts]) for a, b in zip(outputs, padded_outputs, strict=True)),
            f"the score or a metric of an episode that ended after {step_count} steps depends on len(record.path), "
            f"which includes padding rows up to the horizon of {simulator.steps}. Use record.steps for the episode's "
            f"length and a field of the world for the horizon, and count a row only where(row <= record.steps, ...)",
        )


def _check_rollouts(simulator: Simulator, policy: Policy, keys: Floats) -> None:
    """Check that rollouts are reproducible and independent. The simulator is left with the trajectories of `keys`."""
    domain, batch_outputs = simulator.domain, _run_and_measure(simulator, policy, keys)
    step_counts = simulator.get_step_counts()
    is_independent = True
    for index in {int(step_counts[:WIDTH].argmin()), int(step_counts.argmax()), len(keys) // 2, len(keys) - 1}:
        single_outputs = _run_and_measure(simulator, policy, keys[[index]])
        is_independent &= all(
            np.array_equal(single[0], batch[index]) for single, batch in zip(single_outputs, batch_outputs, strict=True)
        )
    _require(
        domain,
        all(map(np.array_equal, _run_and_measure(simulator, policy, keys), batch_outputs)),
        "the same episodes gave different results. Noise must come from tick, or in an environment from the seed "
        "argument of reset, and kernels must not modify the world's arrays",
    )
    advice = (
        "Do not reduce over the axis of episodes, and make the same calls of rng whatever the batch contains"
        if domain.hosts_batches
        else "Read only constant fields of record.state, use any_lane only to skip work that changes nothing, and "
        "share no state between episodes"
    )
    _require(domain, is_independent, f"a rollout run alone differs from the same rollout in a batch. {advice}")
    _check_padding_is_ignored(simulator)
    _check_fast_paths(simulator)


def _check_fast_paths(simulator: Simulator) -> None:
    """Compare `marginals` and `Spec.useful_clones` with direct calls of `score`."""
    domain, spec = simulator.domain, simulator.spec
    if not simulator.has_marginals and spec.useful_clones is None:
        return
    clone_count = min(spec.agents - 1, 2 + (spec.useful_clones or 0))
    actual_scores, actual_changes = probes.compute_marginals(simulator, clone_count)
    expected_scores = probes.compute_scores(simulator)
    for agent in _sample_bodies(range(spec.agents)):
        counts = np.ones((1, 1 + clone_count, 1, simulator.bodies), np.float32)
        counts[0, :, 0, agent] = [0, *range(2, 2 + clone_count)]
        expected_changes = probes.compute_counterfactual_scores(simulator, counts, 1 + clone_count) - expected_scores
        tolerance = 1e-4 * max(np.abs(expected_scores).max(), np.abs(expected_changes).max(), 1e-6)
        error = max(
            np.abs(actual_scores - expected_scores).max(), np.abs(actual_changes[:, :, agent] - expected_changes).max()
        )
        _require(domain, error <= tolerance, f"marginals disagrees with score by {error:g} for agent {agent}")
        if spec.useful_clones is not None and len(saturated := expected_changes[max(spec.useful_clones, 1) :]):
            _require(
                domain,
                np.abs(saturated - saturated[0]) <= tolerance,
                f"more than useful_clones={spec.useful_clones} clones of agent {agent} change the score",
            )


def check_removal(simulator: Simulator, bodies: range) -> None:
    """Check on the simulator's trajectories that the path of a body with presence 0 does not affect the score."""
    path = floats(simulator.trajectories.path)
    for body in _sample_bodies(bodies):
        counts = (np.arange(simulator.bodies) != body).astype(np.float32)[None, None, None]
        original_path, expected_scores = (
            path[:, :, body].copy(),
            probes.compute_counterfactual_scores(simulator, counts, 1),
        )
        path[:, :, body] = original_path[:, :1]
        try:
            stationary_scores = probes.compute_counterfactual_scores(simulator, counts, 1)
        finally:
            path[:, :, body] = original_path
        _require(
            simulator.domain,
            np.abs(stationary_scores - expected_scores) <= 1e-4 * np.abs(expected_scores).max(),
            f"score ignores the presence of body {body}, so the credit would be wrong. Weight each body by "
            f"presence.at(row, body), or set direct=False in the spec to re-simulate",
        )


class _ZeroActionPolicy(NamedTuple):
    """Acts as `team`, except that the action of `agent` is 0. If `agent` is -1, no action is replaced."""

    team: Policy
    agent: int

    def begin(self, teams: Integers) -> None:
        self.team.begin(teams)

    def act(self, world: Any, state: Any, tick: Tick, observations: LaneArray, actions: LaneArray) -> None:
        self.team.act(world, state, tick, observations, actions)
        if self.agent >= 0:
            lanes.fill(actions[self.agent], 0.0)


def check_agent_removal(domain: Domain, seed: int, policy: Policy | None = None) -> None:
    """Check that removing agents removes their effect, under `policy` or, by default, under random actions."""
    simulator, keys = _make_simulator(domain, seed, CheckLevel.INDICES if policy is None else CheckLevel.OUTPUTS)
    check = _check_score_uses_presence if domain.spec.direct else _check_step_uses_presence
    check(simulator, RandomActions().policy(domain) if policy is None else policy, keys)


def _check_score_uses_presence(simulator: Simulator, policy: Policy, keys: Floats) -> None:
    """Check that the score depends on the agents' presence if it depends on their actions."""
    domain, scores, uses_presence = simulator.domain, [], False
    without_agents = (np.arange(simulator.bodies) >= domain.spec.agents).astype(np.float32)[None, None, None]
    for candidate in (policy, ConstantAction(action=0.0).policy(domain)):
        simulator.run(candidate, len(keys), keys)
        scores.append(probes.compute_scores(simulator).copy())
        uses_presence |= not np.allclose(
            probes.compute_counterfactual_scores(simulator, without_agents, 1), scores[-1], rtol=1e-6, atol=0
        )
    _require(
        domain,
        uses_presence or np.array_equal(scores[0], scores[1]),
        "score ignores the presence of the agents, although their actions change it, so their credit would be 0. If "
        "they act through other bodies, set direct=False in the spec. Otherwise weight each by presence.at(row, body)",
    )


def _check_step_uses_presence(simulator: Simulator, policy: Policy, keys: Floats) -> None:
    """Check that the actions of an absent agent change neither the score nor the path of any other body."""
    domain = simulator.domain
    for agent in _sample_bodies(range(domain.spec.agents)):
        is_other, outputs = np.arange(simulator.bodies) != agent, []
        present = is_other.astype(np.float32)
        for idle_agent in (-1, agent):
            simulator.run(_ZeroActionPolicy(policy, idle_agent), len(keys), keys, present)
            scores = probes.compute_counterfactual_scores(simulator, present[None, None, None], 1)
            outputs.append((extract_paths(simulator)[:, :, is_other], scores))
        _require(
            domain,
            all(map(np.array_equal, *outputs)),
            f"agent {agent} still has an effect when it is absent, so re-simulated credit would be wrong. In step, "
            f"exclude every body whose tick.present[body] is 0",
        )


def _check_positions_determine_score(domain: Domain, seed: int) -> None:
    """Check that the best and the worst random episode get the same score from their x and y channels alone."""
    simulator, _, keys = _run_random_policy(domain, seed)
    paths, step_counts, scores = extract_paths(simulator), simulator.get_step_counts(), probes.compute_scores(simulator)
    for index in {int(scores[0].argmax()), int(scores[0].argmin())}:
        replay = Simulator(domain, domain.world(seed), 1, int(step_counts[index]), CheckLevel.INDICES)
        load_positions(replay, paths[[index], 1 : 1 + step_counts[index], :, :2], keys[[index]])
        _require(
            domain,
            np.allclose(probes.compute_scores(replay)[:, 0], scores[:, index], rtol=1e-4),
            "its score does not follow from positions alone: pass an episode from ccea.rollout",
        )
