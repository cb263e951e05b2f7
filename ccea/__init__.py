"""Cooperative coevolution with fitness shaping, at 16 teams per instruction."""

from ccea import _import_check  # noqa: F401 (it must run before `domains` is imported)
from ccea.analysis.results import Results
from ccea.bridges.exports import to_pettingzoo, to_vector_env
from ccea.campaign.credit_audit import audit
from ccea.campaign.method import Method
from ccea.campaign.monitoring import TrialProgress
from ccea.campaign.plan import Campaign, CampaignError
from ccea.campaign.tensorboard_logger import TensorBoardLogger
from ccea.campaign.tuning import tune
from ccea.files import VERSION
from ccea.learners.contract import Learner, Trial
from ccea.learners.curriculum import Curriculum, Lesson
from ccea.learners.evolution.coevolution import CCEA
from ccea.learners.evolution.search import Search
from ccea.learners.evolution.team_batch import Teams
from ccea.learners.evolution.updates.cma import CMA
from ccea.learners.evolution.updates.contract import Populations, Update
from ccea.learners.evolution.updates.deap import Deap
from ccea.learners.evolution.updates.es import EvolutionStrategy
from ccea.learners.evolution.updates.genetic import Genetic
from ccea.learners.evolution.updates.separable_cma import SeparableCMA
from ccea.learners.evolution.updates.swarm import Swarm
from ccea.learners.fixed import Fixed
from ccea.learners.front import Front
from ccea.learners.imitation import demonstrate, imitate
from ccea.learners.interruption import get_interrupted_result
from ccea.learners.ppo.settings import PPO
from ccea.learners.result import Result
from ccea.learners.stepwise.dqn import DQN
from ccea.learners.stepwise.tabular import QLearning
from ccea.policies.attention.form import Attention
from ccea.policies.contract import PolicyForm, Sizes
from ccea.policies.dense import Dense
from ccea.policies.recurrent import Recurrent
from ccea.policies.table import Table
from ccea.policies.team import Team
from ccea.rollouts.attention_trace import AttentionTrace, trace_attention
from ccea.rollouts.episode import Animation, Episode, rollout
from ccea.rollouts.evaluation import Evaluation, evaluate
from ccea.rollouts.recorded_paths import credit
from ccea.storage.axes import sweep
from ccea.tables.export import export
from domains.docstrings import document_fields

__version__ = VERSION
__all__ = [
    "CCEA",
    "CMA",
    "DQN",
    "PPO",
    "Animation",
    "Attention",
    "AttentionTrace",
    "Campaign",
    "CampaignError",
    "Curriculum",
    "Deap",
    "Dense",
    "Episode",
    "Evaluation",
    "EvolutionStrategy",
    "Fixed",
    "Front",
    "Genetic",
    "Learner",
    "Lesson",
    "Method",
    "PolicyForm",
    "Populations",
    "QLearning",
    "Recurrent",
    "Result",
    "Results",
    "Search",
    "SeparableCMA",
    "Sizes",
    "Swarm",
    "Table",
    "Team",
    "Teams",
    "TensorBoardLogger",
    "Trial",
    "TrialProgress",
    "Update",
    "audit",
    "credit",
    "demonstrate",
    "evaluate",
    "export",
    "get_interrupted_result",
    "imitate",
    "rollout",
    "sweep",
    "to_pettingzoo",
    "to_vector_env",
    "trace_attention",
    "tune",
]

document_fields(map(globals().get, __all__))
