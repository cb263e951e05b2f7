"""The initial positions and the dynamics of particles: damped unit masses on an unbounded plane."""

from domains.contract import Tick, X, Y
from domains.lanes import LaneArray, Lanes, kernel, length, where

#: The channels of a particle after x and y: its velocity.
VX, VY = 2, 3
#: The discrete actions of a mobile agent. A continuous action has one component for each.
STAY, LEFT, RIGHT, DOWN, UP = MOVES = range(5)
#: `EntityLayout.directions` of those actions, and `EntityLayout.scale`: the diameter of an agent.
MOVE_DIRECTIONS, ENTITY_SCALE = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)), 0.3
_THRUST, _TIME_STEP = 5.0, 0.1
#: The factor by which damping multiplies the velocity in each step.
_VELOCITY_RETENTION = 0.75


@kernel
def sample_positions(bodies: LaneArray, tick: Tick) -> None:
    """Set the position of each body to a uniform sample from [-1, 1]²."""
    for body in range(len(bodies)):
        bodies[body, X] = 2.0 * tick.uniform(body, X) - 1.0
        bodies[body, Y] = 2.0 * tick.uniform(body, Y) - 1.0


@kernel(inline=True)
def compute_distance(bodies: LaneArray, first: int, second: int) -> Lanes:
    """Return the Euclidean distance between the bodies with the indices `first` and `second`."""
    return length(bodies[first, X] - bodies[second, X], bodies[first, Y] - bodies[second, Y])


@kernel(inline=True)
def decode_discrete_force(action: Lanes) -> tuple[Lanes, Lanes]:
    """Return the force (x, y) of `action`, an element of `MOVES`."""
    return (
        where(action == RIGHT, _THRUST, where(action == LEFT, -_THRUST, 0.0)),
        where(action == UP, _THRUST, where(action == DOWN, -_THRUST, 0.0)),
    )


@kernel(inline=True)
def decode_continuous_force(action: LaneArray) -> tuple[Lanes, Lanes]:
    """Return the force (x, y) of `action`, whose components in [-1, 1] correspond to mpe2's in [0, 1]."""
    return _THRUST / 2 * (action[RIGHT] - action[LEFT]), _THRUST / 2 * (action[UP] - action[DOWN])


@kernel(inline=True)
def integrate_motion(body: LaneArray, force_x: Lanes, force_y: Lanes) -> None:
    """Take one explicit Euler step: the force changes the velocity now, and the position in the next step."""
    body[X] += _TIME_STEP * body[VX]
    body[Y] += _TIME_STEP * body[VY]
    body[VX] = _VELOCITY_RETENTION * body[VX] + _TIME_STEP * force_x
    body[VY] = _VELOCITY_RETENTION * body[VY] + _TIME_STEP * force_y
