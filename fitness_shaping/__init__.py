"""Fitness shaping: methods that turn a team's rollout into credit for each of its agents."""

from domains.docstrings import document_fields
from fitness_shaping.advice import Advice
from fitness_shaping.approx_d import ApproxD
from fitness_shaping.batch import Batch, Snapshot, Steps
from fitness_shaping.cap import CaP
from fitness_shaping.clean import CLEAN
from fitness_shaping.combination import Combination, Schedule, WeightedSum
from fitness_shaping.contract import Shaping
from fitness_shaping.custom import Custom
from fitness_shaping.difference import D
from fitness_shaping.dpp import Dpp
from fitness_shaping.drip import DRiP
from fitness_shaping.fading_dpp import FadingDpp
from fitness_shaping.field import Cusp, Field, Wave
from fitness_shaping.fitness_critic import FitnessCritic
from fitness_shaping.generation import Generation
from fitness_shaping.influence import Influence
from fitness_shaping.local import Local
from fitness_shaping.normalisation import Ranked, Standardised
from fitness_shaping.novelty import Novelty
from fitness_shaping.pbrs import PBRS
from fitness_shaping.regional import RegionalD
from fitness_shaping.requirements import Requirement
from fitness_shaping.shapley import Shapley
from fitness_shaping.team_score import G

__all__ = [
    "CLEAN",
    "PBRS",
    "Advice",
    "ApproxD",
    "Batch",
    "CaP",
    "Combination",
    "Cusp",
    "Custom",
    "D",
    "DRiP",
    "Dpp",
    "FadingDpp",
    "Field",
    "FitnessCritic",
    "G",
    "Generation",
    "Influence",
    "Local",
    "Novelty",
    "Ranked",
    "RegionalD",
    "Requirement",
    "Schedule",
    "Shaping",
    "Shapley",
    "Snapshot",
    "Standardised",
    "Steps",
    "Wave",
    "WeightedSum",
]

document_fields(map(globals().get, __all__))
