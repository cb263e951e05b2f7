"""The potential of the box's pose."""

from typing import NamedTuple

from domains.assembly.geometry import FIELD_SIZE
from domains.assembly.kernels import GOAL_REWARD, AssemblyWorld, compute_angles, compute_target_distance
from domains.contract import Record
from domains.lanes import LaneArray, fill, length


class PosePotential(NamedTuple):
    """Φ = GOAL_REWARD · (1 − distance to the target / FIELD_SIZE − `angle_weight` · ‖(α, β) − goal‖ / 90°)."""

    angle_weight: float

    def evaluate(self, world: AssemblyWorld, record: Record, row: int, out: LaneArray) -> None:
        box = record.path[row, -1]
        alpha, beta = compute_angles(box)
        position_error = compute_target_distance(box) / FIELD_SIZE
        angle_error = length(alpha - world.goal[0], beta - world.goal[1]) / 90.0
        fill(out, GOAL_REWARD * (1.0 - position_error - self.angle_weight * angle_error))
