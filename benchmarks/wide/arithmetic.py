"""Counts of the float32 operations in the kernels. A multiply-add counts as one."""

from itertools import pairwise

from ccea import Attention, Dense, Recurrent
from ccea.policies.architecture import Member
from domains import (
    Beach,
    Domain,
    FlagCollection,
    Foraging,
    GaussianSqueeze,
    LAssembly,
    LeaderFollower,
    NumpyDomain,
    RoadNetwork,
    RoverDomain,
    Shepherding,
    SimpleSpread,
    SpeakerListener,
)

TANH = 9
#: Operations to add one source to an agent's sectors, and to add two agents to each other's sectors.
SECTOR_READING, PAIR_READING = 16, 21
#: Operations to compare one distance with a radius, and to move one body that has a heading.
DISTANCE_TEST, STEERING = 6, 130
#: Operations of attention for one entity's invariants, score and pooling, and for one relation between two entities.
ENTITY_POOLING, ENTITY_RELATION = 70, 8


def count_network_operations(widths: tuple[int, ...]) -> int:
    """Return the operations for one action of one agent."""
    return sum((inputs + TANH) * outputs for inputs, outputs in pairwise(widths))


def count_policy_operations(member: Member) -> int:
    """Return the operations for one action of a team's member. A frozen member counts as the default network."""
    form, sizes = member
    if isinstance(form, Attention):
        entity_count = sum(group.count for group in form.get_layout().groups)
        layer_operations = sum(map(count_network_operations, form.get_layer_shapes(sizes)))
        return layer_operations + entity_count * (ENTITY_POOLING + entity_count * ENTITY_RELATION)
    if isinstance(form, Recurrent):
        return sum(map(count_network_operations, form.layers(sizes)))
    return count_network_operations((form if isinstance(form, Dense) else Dense()).widths(sizes))


def count_world_operations(domain: Domain) -> float:
    """Return the operations to sense and move one team once. Scoring is excluded, so it counts as a method's cost."""
    agents = domain.spec.agents
    match domain:
        case RoverDomain():
            return agents * (domain.pois * SECTOR_READING + (agents - 1) / 2 * PAIR_READING + 12)
        case LeaderFollower():
            bodies = agents + domain.followers
            sensing = agents * (domain.pois + bodies) * (SECTOR_READING + 8)
            return sensing + domain.followers * (agents + domain.followers / 2) * DISTANCE_TEST + bodies * STEERING
        case Shepherding():
            return domain.sheep * (domain.sheep / 2 * DISTANCE_TEST + agents * 45 + STEERING) + agents * (
                agents * 10 + 200
            )
        case LAssembly():
            return 20 * 40 + 300 + agents * 100
        case Beach():
            return agents * (2 * domain.sections + 7)
        case FlagCollection():
            return agents * 150
        case GaussianSqueeze():
            return agents * 2
        case SimpleSpread():
            return agents * (agents * 40 + domain.spec.inputs + 30)
        case Foraging():
            return agents * ((agents + domain.foods) * 30 + domain.spec.inputs)
        case RoadNetwork() | SpeakerListener() | NumpyDomain():
            return agents * (2 * domain.spec.inputs + 50)
    raise TypeError(domain)
