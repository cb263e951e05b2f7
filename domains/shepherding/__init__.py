"""The shepherding domain of Strömbom et al. (2014): dogs herd a flock of sheep to a goal."""

from domains.shepherding.settings import Shepherding
from domains.shepherding.teams import Circle, CollectAndDrive, DriveStraight, VFormation, ZigZag

__all__ = ["Circle", "CollectAndDrive", "DriveStraight", "Shepherding", "VFormation", "ZigZag"]
