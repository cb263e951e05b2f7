"""Route choice on a graph whose edges slow with their load."""

from domains.road_network.settings import RoadNetwork

__all__ = ["RoadNetwork"]
