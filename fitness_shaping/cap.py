"""CaP, the counterfactual as potential: rᵢ = r + w · (γ · Φᵢ(s′) − Φᵢ(s)), with Φᵢ(s) = G(s without agent i)."""

from typing import ClassVar

from domains import Domain, Spec
from domains.lanes import Floats
from domains.settings import NonNegative
from fitness_shaping.approx_d import ApproxD
from fitness_shaping.batch import Batch, Steps
from fitness_shaping.contract import Shaping
from fitness_shaping.difference import D
from fitness_shaping.memory import Memory
from fitness_shaping.pbrs import compute_shaping_reward
from fitness_shaping.requirements import Requirement
from fitness_shaping.team_score import G


class CaP(Shaping):
    """Potential-based shaping with Φᵢ(s) = G(s without agent i), for step-wise learners only.

    It rewards an agent for states in which its teammates score well, and needs no domain knowledge.
    """

    only_stepwise: ClassVar = (
        "over a whole episode it sums to (1 + w)·G − w·D, which only adds the teammates' noise. "
        "Use it with QLearning or DQN, or use D()"
    )
    #: The weight w of the potential term.
    weight: NonNegative = 1.0
    #: Estimates G(s without agent i) by regression. `None` computes it exactly, by scoring the counterfactual.
    estimate: ApproxD | None = None

    def fitness(self, batch: Batch) -> Floats:
        raise ValueError(f"{self!r} gives no fitness: {self.only_stepwise}")

    def rewards(self, steps: Steps) -> Floats:
        score = steps.score[:, None]
        potential = self.estimate.by_default(steps, score) if self.estimate else score - D().fitness(steps)
        return G().rewards(steps) + self.weight * compute_shaping_reward(steps, potential, 0.0)

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return (self.estimate or D()).get_requirements(spec)

    def check(self, domain: Domain) -> None:
        if self.estimate:
            self.estimate.check(domain)

    def working_bytes(self, spec: Spec, rows: int, steps: int) -> int:
        return self.estimate.working_bytes(spec, rows, steps) if self.estimate else 0

    def memory(self, domain: Domain) -> Memory:
        return self.estimate.memory(domain) if self.estimate else {}

    def learn(self, memory: Memory, notes: Memory) -> None:
        if self.estimate:
            self.estimate.learn(memory, notes)
