"""`trace_attention`: the attention weights of each agent of an `Attention` team in one episode."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ccea.policies.architecture import Member
from ccea.policies.attention.form import Attention
from ccea.policies.attention.kernel import AttentionKernel
from ccea.policies.team import Team
from ccea.rollouts.batch import RolloutBatch
from ccea.rollouts.buffers import RolloutBuffers
from ccea.rollouts.episode import Episode, get_test_episode_keys
from domains import Domain, Scene, lanes
from domains.lanes import WIDTH, Floats, Integers, LaneArray, compiled, floats, gather_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class GroupAttention(NamedTuple):
    """The attention of some agents on one group of entities, in each step of an episode."""

    #: The name of the `EntityGroup`.
    name: str
    #: Shape (agents,): the indices of the agents that have this group in their layout.
    agents: Integers
    #: Shape (steps, agents, heads, slots). Each head's weights sum to 1, or to 0 if all slots are empty.
    weights: Floats
    #: Shape (steps, agents, slots, 2): the offset from the agent to each entity, in the frame of its observation.
    offsets: Floats


@dataclass(frozen=True, eq=False)
class AttentionTrace:
    """The result of `trace_attention`. `episode.plot(draw=trace.draw)` shows it, and so does `episode.animate`."""

    #: The task.
    domain: Domain
    #: One entry for each group of entities in each distinct `Attention` form of the team.
    groups: list[GroupAttention]

    def draw(self, axes: "Axes", scene: Scene) -> None:
        """Draw the domain, and join each agent to the entities that it attends to, by lines as wide as the weights.

        Args:
            axes: The Matplotlib axes to draw on.
            scene: The episode up to the step to draw.
        """
        from ccea.figures.attention import draw_attention

        draw_attention(self.domain, self.groups, axes, scene)


class _Buffers(NamedTuple):
    genes: LaneArray
    state: LaneArray
    inputs: LaneArray
    outputs: LaneArray
    row_indices: Integers


@compiled
def _record_attention(kernel: AttentionKernel, buffers: _Buffers, genomes: Floats, inputs: Floats, out: Floats) -> None:
    """Replay `inputs`, (steps, agents, inputs), with an agent per lane, into `out`, (steps, agents, heads, slots)."""
    for first_agent in range(0, len(genomes), WIDTH):
        for lane in range(WIDTH):
            buffers.row_indices[lane] = min(first_agent + lane, len(genomes) - 1)
        gather_rows(genomes, buffers.row_indices, buffers.genes)
        lanes.fill(buffers.state, 0.0)
        for step in range(len(inputs)):
            gather_rows(inputs[step], buffers.row_indices, buffers.inputs)
            kernel.step(buffers.genes, buffers.state, buffers.inputs, buffers.outputs)
            for lane in range(WIDTH):
                for head in range(out.shape[2]):
                    for slot in range(out.shape[3]):
                        out[step, buffers.row_indices[lane], head, slot] = floats(kernel.attention)[head, slot, lane]


def _trace_member(member: Member, agents: Integers, genomes: Floats, observations: Floats) -> list[GroupAttention]:
    form, sizes = member
    if not isinstance(form, Attention):
        return []
    layout, kernel = form.get_layout(), form.kernel(sizes)
    genomes = np.ascontiguousarray(genomes[agents][:, form.gene_order(sizes)])
    inputs = np.ascontiguousarray(observations[:, agents])
    arrays = map(lanes.zeros, (genomes.shape[1], form.memory, inputs.shape[2], sizes.outputs))
    numerators = np.zeros((*inputs.shape[:2], *kernel.attention.shape), np.float32)
    _record_attention(kernel, _Buffers._make([*arrays, np.zeros(WIDTH, np.int64)]), genomes, inputs, numerators)
    origin = 0 if layout.origin is None else inputs[..., None, layout.origin : layout.origin + 2]
    return [
        GroupAttention(
            group.name,
            agents,
            weights / weights.sum(-1, keepdims=True).clip(min=1),  # the largest numerator is 1
            np.stack([inputs[..., group.get_input_indices(axis)] for axis in (0, 1)], -1) - origin,
        )
        for group, weights in zip(layout.groups, np.split(numerators, kernel.groups.first_entity[1:], -1), strict=False)
    ]


def trace_attention(episode: Episode) -> AttentionTrace:
    """Compute the attention weights of an episode's team.

    Args:
        episode: A result of `rollout`.

    Returns:
        The weights of each group of entities, and a function that draws them.

    Raises:
        ValueError: If no member of the team has an `Attention` policy.

    Example:
        >>> import ccea
        >>> from domains import SimpleSpread
        >>> team = ccea.CCEA(generations=20).run(SimpleSpread()).team
        >>> landmarks, agents = ccea.trace_attention(ccea.rollout(SimpleSpread(), team)).groups
        >>> landmarks.weights.shape
        (25, 3, 1, 3)
    """
    team = episode.team
    if not isinstance(team, Team) or not any(isinstance(form, Attention) for form in team.forms):
        raise ValueError(f"the episode's team must have an Attention policy; got {team!r}")
    buffers, keys = RolloutBuffers(episode.domain, episode.seed, 1), get_test_episode_keys(episode.seed, episode.number)
    policy = team.policy(episode.domain)
    buffers.simulator.run(policy, 1, keys)
    observations = RolloutBatch(buffers, policy, keys).experience()[0][0, : len(episode.positions)]
    groups = team.architecture.iterate_groups(len(team))
    traces = [trace for member, agents in groups for trace in _trace_member(member, agents, team.genomes, observations)]
    return AttentionTrace(episode.domain, traces)
