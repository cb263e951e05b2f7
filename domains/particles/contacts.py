"""One step of particles that repel each other when they overlap."""

from domains.contract import X, Y
from domains.lanes import LaneArray, Lanes, any_lane, exp, kernel, length, log
from domains.particles import physics

#: The contact force is stiffness · margin · softplus(overlap / margin).
_STIFFNESS, _MARGIN = 100.0, 0.001
#: Beyond this many margins of separation, the contact force is 0 in float32.
_RANGE_IN_MARGINS = 20.0


@kernel(inline=True)
def _add_contact_force(
    bodies: LaneArray, forces: LaneArray, first: int, second: int, radius: float, both_present: Lanes
) -> None:
    """Add the repulsion between the agents `first` and `second` to their `forces`."""
    dx, dy = bodies[first, X] - bodies[second, X], bodies[first, Y] - bodies[second, Y]
    distance, contact_range = length(dx, dy), 2 * radius + _RANGE_IN_MARGINS * _MARGIN
    if any_lane(distance < contact_range):
        overlap = (2 * radius - min(distance, contact_range)) / _MARGIN
        softplus = max(overlap, 0.0) + log(1.0 + exp(-min(abs(overlap), _RANGE_IN_MARGINS)))
        force_per_distance = both_present * (_STIFFNESS * _MARGIN) * softplus / max(distance, 1e-12)
        forces[first, X] += force_per_distance * dx
        forces[first, Y] += force_per_distance * dy
        forces[second, X] -= force_per_distance * dx
        forces[second, Y] -= force_per_distance * dy


@kernel(inline=True)
def move_agents(
    bodies: LaneArray, forces: LaneArray, actions: LaneArray, present: LaneArray, radius: float, continuous: bool
) -> None:
    """Apply `actions` and the contact forces to the agents, which are discs of `radius`.

    `forces`, of shape (agents, 2), is scratch space. An agent whose `present` is 0 has no contacts.
    """
    for agent in range(len(forces)):
        if continuous:
            forces[agent, X], forces[agent, Y] = physics.decode_continuous_force(actions[agent])
        else:
            forces[agent, X], forces[agent, Y] = physics.decode_discrete_force(actions[agent, 0])
        for other in range(agent):
            _add_contact_force(bodies, forces, agent, other, radius, present[agent] * present[other])
    for agent in range(len(forces)):
        physics.integrate_motion(bodies[agent], forces[agent, X], forces[agent, Y])
