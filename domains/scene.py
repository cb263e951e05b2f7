"""One recorded episode as NumPy arrays, for drawing."""

from dataclasses import dataclass
from typing import Any

from domains.lanes import Floats


@dataclass(frozen=True)
class Scene:
    """An episode from its start to the step that is drawn."""

    #: The recorded bodies, of shape (steps + 1, bodies, channels). Row 0 is the start, and the last row is the step
    #: that is drawn.
    path: Floats
    #: The domain's state at the end of the episode. It holds what is not recorded, such as the positions of POIs.
    state: Any
