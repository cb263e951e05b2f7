"""A policy form for dogs that treats left and right alike, so that a dog passes the flock on the shorter side."""

from typing import Any, NamedTuple

import numpy as np

from ccea import Dense, Sizes
from domains import X, Y, lanes
from domains.lanes import LaneArray, where
from domains.shepherding.percepts import CENTRE, GOAL, PERCEPT_COUNT


class _MirroredKernel(NamedTuple):
    network: Any
    input_signs: lanes.Floats  # the factor by which a reflection multiplies each input
    has_wheels: bool
    reflected_inputs: LaneArray  # scratch

    def step(self, genes: LaneArray, state: LaneArray, inputs: LaneArray, out: LaneArray) -> None:
        is_reflected = inputs[CENTRE + X] * inputs[GOAL + Y] < inputs[CENTRE + Y] * inputs[GOAL + X]
        for index, sign in enumerate(self.input_signs):
            self.reflected_inputs[index] = where(is_reflected, sign * inputs[index], inputs[index])
        self.network.step(genes, state, self.reflected_inputs, out)
        if self.has_wheels:
            out[0], out[1] = where(is_reflected, out[1], out[0]), where(is_reflected, out[0], out[1])
        else:
            out[1] = where(is_reflected, -out[1], out[1])


class MirroredDense(Dense):
    """`Dense` on a `Shepherding` without obstacles. If the goal is to the right of the flock, the view is reflected."""

    #: Whether the actions are the speeds of two wheels, and not a step forward and to the left.
    has_wheels: bool = False

    def kernel(self, sizes: Sizes) -> Any:
        input_signs = np.ones(sizes.inputs, np.float32)
        input_signs[Y:PERCEPT_COUNT:2] = -1
        return _MirroredKernel(super().kernel(sizes), input_signs, self.has_wheels, lanes.zeros(sizes.inputs))
