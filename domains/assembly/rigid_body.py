"""The simulation of the box in pymunk."""

from collections.abc import Iterable

import pymunk

from domains.assembly.geometry import DAMPING, FIELD_SIZE, HALF_LENGTH, HALF_WIDTH, MASS, PUSHES, START, TARGET
from domains.assembly.kernels import ON_TARGET, AssemblyState
from domains.lanes import Floats

#: The types of contact, in the order of their flags in `AssemblyState.rigid_body`.
_TARGET, _WALL, _OBSTACLE = _CONTACT_TYPES = range(3)
_PUSHES = PUSHES.tolist()


class PymunkHost:
    """The host of one episode. Each has a new `pymunk.Space`, so that episodes are independent."""

    def __init__(self, obstacles: Iterable[tuple[float, float, float]]) -> None:
        side_lengths = 2 * HALF_WIDTH, 2 * HALF_LENGTH
        self._space = pymunk.Space()
        self._body = pymunk.Body(MASS, pymunk.moment_for_box(MASS, side_lengths))
        self._space.damping, self._body.position = DAMPING, START
        self._box = pymunk.Poly.create_box(self._body, side_lengths)
        # The first contact ends the episode. A sensor skips the collision solver, whose results depend on the CPU.
        self._box.sensor = True
        (x, y), static_body, limit = TARGET, self._space.static_body, 2 * FIELD_SIZE
        target = pymunk.BB(x - HALF_WIDTH, y - HALF_LENGTH, x + HALF_WIDTH, y + HALF_LENGTH)
        walls = [
            pymunk.BB(-limit, -limit, 0, limit),
            pymunk.BB(FIELD_SIZE, -limit, limit, limit),
            pymunk.BB(-limit, -limit, limit, 0),
            pymunk.BB(-limit, FIELD_SIZE, limit, limit),
        ]
        self._contact_types: dict[pymunk.Shape, int] = {pymunk.Poly.create_box_bb(static_body, target): _TARGET}
        self._contact_types |= {pymunk.Poly.create_box_bb(static_body, wall): _WALL for wall in walls}
        self._contact_types |= {pymunk.Circle(static_body, radius, (x, y)): _OBSTACLE for x, y, radius in obstacles}
        self._space.add(self._body, self._box, *self._contact_types)

    def step(self, state: AssemblyState, actions: Floats, present: Floats) -> None:
        body = self._body
        for (action,), is_present in zip(actions.tolist(), present.tolist(), strict=False):  # the box has no action
            if is_present:
                x, y, *impulse = _PUSHES[int(action)]
                body.apply_impulse_at_local_point(tuple(impulse), (x, y))
        self._space.step(1.0)
        contacts = {self._contact_types[hit.shape] for hit in self._space.shape_query(self._box)}
        state.rigid_body[:ON_TARGET] = *body.position, body.angle, *body.velocity, body.angular_velocity
        state.rigid_body[ON_TARGET:] = [contact_type in contacts for contact_type in _CONTACT_TYPES]
