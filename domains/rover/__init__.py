"""The rover domain: rovers observe points of interest (POIs)."""

from domains.rover.kernels import RoverWorld
from domains.rover.settings import RoverDomain, underwater
from domains.rover.types import AgentType, PoiType
from domains.rover.variants import PoiRuleWorld, StepRewardWorld

__all__ = ["AgentType", "PoiRuleWorld", "PoiType", "RoverDomain", "RoverWorld", "StepRewardWorld", "underwater"]
