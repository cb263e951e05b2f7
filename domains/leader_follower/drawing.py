"""Drawing a leader-follower episode."""

from matplotlib.axes import Axes

from domains.parts.drawing import draw_bodies, draw_obstacles
from domains.parts.pois.drawing import draw_influence, draw_pois
from domains.parts.pois.settings import PoiDomain
from domains.scene import Scene


def draw_swarm(domain: PoiDomain, axes: Axes, scene: Scene, sides: tuple[float, float]) -> None:
    """Draw a scene on a map of `sides`. A follower has the colour of the leader that has influenced it most."""
    draw_pois(axes, domain, scene.state.pois, ("POI",) * domain.pois)
    draw_obstacles(axes, domain.obstacles)
    draw_bodies(axes, scene, domain.spec.influenced, "follower", draw_influence(axes, domain, scene))
    draw_bodies(axes, scene, domain.spec.influencers, "leader", marker="^")
    axes.set(xlim=(0, sides[0]), ylim=(0, sides[1]))
