"""The functions that export a domain. Each imports the other library only when it is called."""

from typing import Any

from ccea.rollouts.vector_episodes import check_independent_rewards, check_steppable
from domains import Domain
from domains.validation import check_instance, check_integer, check_number, format_mismatch
from fitness_shaping import Shaping
from fitness_shaping.custom import as_shaping


def _check_shaping(domain: Domain, shaping: Any) -> Shaping:
    method: Shaping = as_shaping(shaping)
    check_steppable(domain, method)
    check_independent_rewards(domain, method)
    return method


def _check_discount(discount: Any) -> float:
    if not 0 <= check_number("discount", discount) <= 1:
        raise ValueError(format_mismatch("discount", "in [0, 1]", discount))
    return float(discount)


def to_pettingzoo(domain: Domain, shaping: Shaping | None = None, *, discount: float = 0.99) -> Any:
    """Export a domain as a PettingZoo parallel environment. It needs the extra `pettingzoo`.

    Args:
        domain: The task.
        shaping: The method whose `rewards` the agents receive; `G()` by default.
        discount: γ of the learner that will use the environment. Potential-based methods need it to preserve the
            optimal policy.

    Returns:
        A `pettingzoo.ParallelEnv`, with `state()` and `render()`.

    Raises:
        ValueError: If `shaping` needs more than the record of an episode, or `discount` is outside [0, 1].

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> env = ccea.to_pettingzoo(RoverDomain(rovers=2))
        >>> observations, infos = env.reset(seed=0)
        >>> list(observations)
        ['agent_0', 'agent_1']
    """
    from ccea.bridges.parallel_env import DomainEnv

    method = _check_shaping(domain, shaping)
    return DomainEnv(domain, method, _check_discount(discount))


def to_vector_env(
    domain: Domain,
    shaping: Shaping | None = None,
    copies: int = 256,
    *,
    discount: float = 0.99,
    per_agent: bool = False,
) -> Any:
    """Export copies of a domain as a Gymnasium vector environment. It needs the extra `pettingzoo`.

    A copy that finishes starts its next episode in the same step.

    Args:
        domain: The task.
        shaping: The method whose `rewards` the agents receive; `G()` by default.
        copies: The number of simultaneous episodes.
        discount: γ of the learner that will use the environment. Potential-based methods need it to preserve the
            optimal policy.
        per_agent: If false, a sub-environment is a team, and arrays are (copies, agents, ...). If true, it is one
            agent, and arrays are (copies * agents, ...), as Gymnasium's reward wrappers require.

    Returns:
        A `gymnasium.vector.VectorEnv`, with `state()` and `render()`.

    Raises:
        ValueError: If `shaping` needs more than the record of an episode, `discount` is outside [0, 1], or the copies
            would need too much memory.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> envs = ccea.to_vector_env(RoverDomain(rovers=2), copies=4)
        >>> observations, info = envs.reset(seed=0)
        >>> observations, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
        >>> rewards.shape
        (4, 2)
    """
    from ccea.bridges.agent_vector_env import AgentVectorEnv
    from ccea.bridges.vector_env import DomainVectorEnv

    check_instance("per_agent", per_agent, bool, "True or False")
    method = _check_shaping(domain, shaping)
    team_env = DomainVectorEnv(domain, method, check_integer("copies", copies, 1, 10**6), _check_discount(discount))
    return AgentVectorEnv(team_env) if per_agent else team_env
