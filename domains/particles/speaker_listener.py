"""Cooperative communication: a speaker observes which of three landmarks a listener must reach."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Domain, Presence, Record, Terms, Tick, X, Y
from domains.entities import EntityGroup, EntityLayout
from domains.lanes import LaneArray, Lanes, Mask, argmax, floor, spread, squared_length, where
from domains.particles import physics
from domains.particles.physics import MOVES, VX, VY
from domains.scene import Scene
from domains.settings import Count
from domains.spec import Spec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Body indices.
SPEAKER, LISTENER, FIRST_LANDMARK = range(3)
#: This is also the number of message symbols, and of colour channels.
LANDMARK_COUNT = 3
_LISTENER_INPUT_COUNT = 2 + 2 * LANDMARK_COUNT + LANDMARK_COUNT
#: The colour of landmark k has the high intensity in channel k, and the low one in the other channels.
_HIGH_INTENSITY, _LOW_INTENSITY = 0.65, 0.15


class ListenerState(NamedTuple):
    """The state of `SpeakerListener`."""

    bodies: LaneArray  # (5, 4) position and velocity of the speaker, the listener and the landmarks
    goal: LaneArray  # (1,) the index of the goal among the landmarks
    message: LaneArray  # (symbols,) the amplitude in [0, 1] of each symbol in the previous step


class ListenerWorld(NamedTuple):
    """The kernels of `SpeakerListener`."""

    continuous: bool

    def reset(self, state: ListenerState, tick: Tick) -> None:
        physics.sample_positions(state.bodies, tick)
        state.goal[0] = floor(LANDMARK_COUNT * tick.uniform(SPEAKER, 2))
        lanes.fill(state.message, 0.0)

    def observe(self, state: ListenerState, tick: Tick, out: LaneArray) -> None:
        """Write the goal's colour for the speaker; and velocity, landmark offsets and message for the listener."""
        listener, inputs = state.bodies[LISTENER], out[LISTENER]
        lanes.fill(out[SPEAKER], 0.0)
        inputs[0], inputs[1] = listener[VX], listener[VY]
        for index in range(LANDMARK_COUNT):
            out[SPEAKER, index] = where(state.goal[0] == index, _HIGH_INTENSITY, _LOW_INTENSITY)
            landmark = state.bodies[FIRST_LANDMARK + index]
            inputs[2 + 2 * index], inputs[3 + 2 * index] = landmark[X] - listener[X], landmark[Y] - listener[Y]
            inputs[2 + 2 * LANDMARK_COUNT + index] = state.message[index]

    def step(self, state: ListenerState, tick: Tick, actions: LaneArray) -> Mask:
        selected = argmax(actions[SPEAKER, :LANDMARK_COUNT])
        for symbol in range(LANDMARK_COUNT):
            amplitude = 0.5 + 0.5 * actions[SPEAKER, symbol] if self.continuous else where(selected == symbol, 1.0, 0.0)
            state.message[symbol] = tick.present[SPEAKER] * amplitude
        if self.continuous:
            force_x, force_y = physics.decode_continuous_force(actions[LISTENER])
        else:
            force_x, force_y = physics.decode_discrete_force(argmax(actions[LISTENER]))
        present = tick.present[LISTENER]
        physics.integrate_motion(state.bodies[LISTENER], present * force_x, present * force_y)
        return False

    def _compute_squared_goal_distance(self, record: Record, row: int) -> Lanes:
        bodies, to_goal = record.path[row], spread(0.0)
        for index in range(LANDMARK_COUNT):
            landmark = bodies[FIRST_LANDMARK + index]
            to_landmark = squared_length(landmark[X] - bodies[LISTENER, X], landmark[Y] - bodies[LISTENER, Y])
            to_goal = where(record.state.goal[0] == index, to_landmark, to_goal)
        return to_goal

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        out[0] = 0.0
        for row in range(1, len(record.path)):
            out[0] -= 2.0 * self._compute_squared_goal_distance(record, row)  # both agents receive this reward

    def terms(self) -> Terms:
        return Terms(self, np.zeros(1, np.int64), best=False)

    def metrics(self, record: Record, score: LaneArray, out: LaneArray) -> None:
        out[0] = lanes.sqrt(self._compute_squared_goal_distance(record, len(record.path) - 1))


class SpeakerListener(Domain):
    """A compiled reimplementation of mpe2's `simple_speaker_listener`. G is the sum of both agents' rewards.

    An absent speaker sends a zero message, and an absent listener does not move. Both cases need a new simulation, so
    `D` re-simulates, and `Dpp` does not apply.

    Example:
        >>> from domains import SpeakerListener
        >>> SpeakerListener().spec.input_counts
        (3, 11)
    """

    #: The number of steps after which an episode is truncated.
    steps: Count = 25
    #: Whether an action has a component for each symbol or direction. Otherwise it selects one of them.
    continuous: bool = False

    @cached_property
    def spec(self) -> Spec:
        speaker_layout = EntityLayout(
            scalars=tuple(range(LANDMARK_COUNT)), scalar_ranges=((_LOW_INTENSITY, _HIGH_INTENSITY),) * LANDMARK_COUNT
        )
        listener_layout = EntityLayout(
            groups=(EntityGroup(name="landmark", start=2, count=LANDMARK_COUNT, indexed=True),),
            scalars=tuple(range(2 + 2 * LANDMARK_COUNT, _LISTENER_INPUT_COUNT)),
            vectors=(0,),
            scale=physics.ENTITY_SCALE,
            directions=physics.MOVE_DIRECTIONS,
        )
        return Spec(
            agents=2,
            passive=LANDMARK_COUNT,
            steps=self.steps,
            inputs=_LISTENER_INPUT_COUNT,
            input_counts=(LANDMARK_COUNT, _LISTENER_INPUT_COUNT),
            outputs=len(MOVES),
            choice_counts=() if self.continuous else (LANDMARK_COUNT, len(MOVES)),
            stochastic=True,
            varied=True,
            open_ended=True,
            direct=False,
            observation_encoding="goal colour; velocity, offsets to landmarks, and message",
            entities=(speaker_layout, listener_layout),
            scores_positions=False,
            metrics=("distance",),
        )

    def world(self, seed: int) -> ListenerWorld:
        return ListenerWorld(self.continuous)

    def state(self) -> ListenerState:
        bodies = lanes.zeros(FIRST_LANDMARK + LANDMARK_COUNT, VY + 1)
        return ListenerState(bodies, lanes.zeros(1), lanes.zeros(LANDMARK_COUNT))

    def global_state(self, state: ListenerState) -> tuple[LaneArray, ...]:
        return tuple(state)

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.particles.drawing import draw_listener

        draw_listener(axes, scene, LISTENER, FIRST_LANDMARK)
