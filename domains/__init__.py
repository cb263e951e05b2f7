"""Tasks for teams of agents, and the contract by which new ones are written."""

from domains.assembly import LAssembly
from domains.baselines import ConstantAction, RandomActions
from domains.beach import Beach
from domains.checking import check_domain
from domains.contract import Controller, Domain, DomainError, FieldTerm, Presence, Record, Terms, Tick, X, Y
from domains.docstrings import document_fields
from domains.entities import EntityGroup, EntityLayout
from domains.flags import FlagCollection
from domains.foraging import Foraging
from domains.function_team import FunctionTeam
from domains.leader_follower import InformedLeaders, LeaderFollower, SplittingLeaders
from domains.numpy_domain import NumpyDomain
from domains.particles import SimpleFormation, SimpleLine, SimpleSpread, SpeakerListener
from domains.parts.neighbours import within
from domains.parts.pois.settings import PoiDomain
from domains.parts.robots.settings import RobotDomain
from domains.pettingzoo_adapter import PettingZooDomain
from domains.road_network import RoadNetwork
from domains.rover import AgentType, PoiRuleWorld, PoiType, RoverDomain, RoverWorld, StepRewardWorld, underwater
from domains.scene import Scene
from domains.settings import Settings
from domains.shepherding import Circle, CollectAndDrive, DriveStraight, Shepherding, VFormation, ZigZag
from domains.spec import Spec
from domains.squeeze import GaussianSqueeze

__all__ = [
    "AgentType",
    "Beach",
    "Circle",
    "CollectAndDrive",
    "ConstantAction",
    "Controller",
    "Domain",
    "DomainError",
    "DriveStraight",
    "EntityGroup",
    "EntityLayout",
    "FieldTerm",
    "FlagCollection",
    "Foraging",
    "FunctionTeam",
    "GaussianSqueeze",
    "InformedLeaders",
    "LAssembly",
    "LeaderFollower",
    "NumpyDomain",
    "PettingZooDomain",
    "PoiDomain",
    "PoiRuleWorld",
    "PoiType",
    "Presence",
    "RandomActions",
    "Record",
    "RoadNetwork",
    "RobotDomain",
    "RoverDomain",
    "RoverWorld",
    "Scene",
    "Settings",
    "Shepherding",
    "SimpleFormation",
    "SimpleLine",
    "SimpleSpread",
    "SpeakerListener",
    "Spec",
    "SplittingLeaders",
    "StepRewardWorld",
    "Terms",
    "Tick",
    "VFormation",
    "X",
    "Y",
    "ZigZag",
    "check_domain",
    "underwater",
    "within",
]

document_fields(map(globals().get, __all__))
