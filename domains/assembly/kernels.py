"""The observations, dynamics and rewards of the assembly task."""

import math
from typing import NamedTuple

from domains.assembly.geometry import (
    DAMPING,
    MASS,
    MOMENT_OF_INERTIA,
    PUSHES,
    RAY_COUNT,
    RAY_LENGTH,
    START,
    TARGET,
    cast_ray,
    detect_contacts,
)
from domains.contract import Presence, Record, Tick, X, Y
from domains.lanes import (
    PI,
    Floats,
    LaneArray,
    Lanes,
    Mask,
    atan2,
    cos,
    fill,
    floor,
    kernel,
    length,
    lookup,
    sin,
    spread,
    where,
)
from domains.parts.robots.motion import rotate

#: The box's channels after x and y: its angle in radians, the cumulative reward, and whether it touches the target.
ANGLE, TOTAL_REWARD, SUCCESS = 2, 3, 4
#: Indices into `AssemblyState.rigid_body` after x, y and the angle: their three velocities, and three contact flags.
VELOCITY, ON_TARGET, ON_WALL, ON_OBSTACLE = 3, 6, 7, 8
#: The rewards for a contact, from equations 5 to 8 of the paper.
GOAL_REWARD, WALL_REWARD, OBSTACLE_REWARD = 1000.0, -100.0, -200.0
#: Each step also rewards DISTANCE_WEIGHT · (pixels gained) + ROTATION_WEIGHT · (cos Δangle − cos 11°).
DISTANCE_WEIGHT, ROTATION_WEIGHT, COS_ROTATION_THRESHOLD = 0.1, 10.0, math.cos(math.radians(11))
#: The units of the observed velocities: pixels per step, and radians per step.
LINEAR_VELOCITY_UNIT, ANGULAR_VELOCITY_UNIT = 10.0, 0.1
METRICS = ("success", "distance", "alpha", "beta", "alpha_error", "beta_error", "steps")
_PUSH_X, _PUSH_Y = PUSHES[:, X].copy(), PUSHES[:, Y].copy()


class AssemblyState(NamedTuple):
    """The state of `LAssembly`."""

    bodies: LaneArray  # (agents + 1, channels) the box is last; an agent's position is the point of its latest push
    rigid_body: LaneArray  # (9,) the box's pose, velocities and contacts, as the physics step writes them


@kernel
def compute_angles(box: LaneArray) -> tuple[Lanes, Lanes]:
    """Return α, the box's angle to the vertical in [0°, 180°), and β, its bearing from the target in [0°, 360°)."""
    alpha = box[ANGLE] / PI
    beta = atan2(TARGET[Y] - box[Y], box[X] - TARGET[X]) / (2 * PI)
    return (alpha - floor(alpha)) * 180.0, (beta - floor(beta)) * 360.0


@kernel(inline=True)
def compute_target_distance(box: LaneArray) -> Lanes:
    """Return the distance between the centres of `box` and the target, in pixels."""
    return length(box[X] - TARGET[X], box[Y] - TARGET[Y])


class AssemblyWorld(NamedTuple):
    """The kernels of `LAssembly`."""

    #: Whether pymunk has already written `state.rigid_body` when `step` is called.
    hosted: bool
    goal: tuple[float, float]  # α and β, in degrees
    obstacles: Floats  # (obstacles, 3) x, y and radius
    rays: Floats  # (RAY_COUNT, 2) unit vectors in the box's frame

    def reset(self, state: AssemblyState, tick: Tick) -> None:
        fill(state.bodies, 0.0)
        fill(state.rigid_body, 0.0)
        state.rigid_body[X], state.rigid_body[Y] = START
        for body in range(len(state.bodies)):
            state.bodies[body, X], state.bodies[body, Y] = START

    def observe(self, state: AssemblyState, tick: Tick, out: LaneArray) -> None:
        """Write (proximity, hits target, hits barrier) per ray, and then the velocities. All agents get the same."""
        box, inputs = state.rigid_body, out[0]
        cosine, sine = cos(box[ANGLE]), sin(box[ANGLE])
        for ray in range(RAY_COUNT):
            dx, dy = rotate(self.rays[ray, X], self.rays[ray, Y], cosine, sine)
            to_target, to_barrier = cast_ray(self.obstacles, box[X], box[Y], dx, dy)
            inputs[3 * ray] = max(1.0 - min(to_target, to_barrier) * (1 / RAY_LENGTH), 0.0)
            inputs[3 * ray + 1] = where((to_target < RAY_LENGTH) & (to_target <= to_barrier), 1.0, 0.0)
            inputs[3 * ray + 2] = where((to_barrier < RAY_LENGTH) & (to_barrier < to_target), 1.0, 0.0)
        for axis in range(3):
            velocity_unit = ANGULAR_VELOCITY_UNIT if axis == ANGLE else LINEAR_VELOCITY_UNIT
            inputs[3 * RAY_COUNT + axis] = box[VELOCITY + axis] / velocity_unit
        for agent in range(1, len(out)):
            for index in range(len(inputs)):
                out[agent, index] = inputs[index]

    def _integrate_motion(self, box: LaneArray, tick: Tick, actions: LaneArray) -> None:
        """Reproduce pymunk's step. No collision response is needed, because the first contact ends the episode."""
        local_x, local_y, angular_impulse = spread(0.0), spread(0.0), spread(0.0)
        for action in range(len(PUSHES)):
            (x, y, push_x, push_y), count = PUSHES[action], spread(0.0)
            for agent in range(len(actions)):
                count += where(actions[agent, 0] == action, tick.present[agent], 0.0)
            local_x += count * push_x
            local_y += count * push_y
            angular_impulse += count * (x * push_y - y * push_x)
        impulse_x, impulse_y = rotate(local_x, local_y, cos(box[ANGLE]), sin(box[ANGLE]))
        velocity_changes = impulse_x / MASS, impulse_y / MASS, angular_impulse / MOMENT_OF_INERTIA
        for axis, velocity_change in enumerate(velocity_changes):
            box[axis] += box[VELOCITY + axis] + velocity_change
            box[VELOCITY + axis] = (box[VELOCITY + axis] + velocity_change) * DAMPING
        contacts = detect_contacts(self.obstacles, box[X], box[Y], cos(box[ANGLE]), sin(box[ANGLE]))
        for index, has_contact in enumerate(contacts):
            box[ON_TARGET + index] = where(has_contact, 1.0, 0.0)

    def step(self, state: AssemblyState, tick: Tick, actions: LaneArray) -> Mask:
        # `recorded` holds the previous pose until it is overwritten below.
        box, recorded = state.rigid_body, state.bodies[-1]
        if not self.hosted:
            self._integrate_motion(box, tick, actions)
        rotation_reward = ROTATION_WEIGHT * (cos(box[ANGLE] - recorded[ANGLE]) - COS_ROTATION_THRESHOLD)
        distance_reward = DISTANCE_WEIGHT * (compute_target_distance(recorded) - compute_target_distance(box))
        contact_reward = GOAL_REWARD * box[ON_TARGET] + WALL_REWARD * box[ON_WALL] + OBSTACLE_REWARD * box[ON_OBSTACLE]
        recorded[TOTAL_REWARD] += rotation_reward + distance_reward + contact_reward
        recorded[X], recorded[Y], recorded[ANGLE], recorded[SUCCESS] = box[X], box[Y], box[ANGLE], box[ON_TARGET]
        cosine, sine = cos(box[ANGLE]), sin(box[ANGLE])
        for agent in range(len(actions)):
            x, y = rotate(lookup(_PUSH_X, actions[agent, 0]), lookup(_PUSH_Y, actions[agent, 0]), cosine, sine)
            state.bodies[agent, X], state.bodies[agent, Y] = box[X] + x, box[Y] + y
        return box[ON_TARGET] + box[ON_WALL] + box[ON_OBSTACLE] > 0.0

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        out[0] = record.path[-1, -1, TOTAL_REWARD]

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        box = record.path[-1, -1]
        alpha, beta = compute_angles(box)
        alpha_error, beta_error = alpha - self.goal[0], beta - self.goal[1]
        values = box[SUCCESS], length(alpha_error, beta_error), alpha, beta, alpha_error, beta_error, record.steps
        for index, value in enumerate(values):
            out[index] = value
