"""Potential-based reward shaping, after Ng, Harada and Russell (1999).

Step reward: rᵢ = r + w · (γ · Φᵢ(s′) − Φᵢ(s)), with Φᵢ = 0 in terminal states. This preserves the optimal policy.

Fitness: Fᵢ = G + w · (Φᵢ(s_T) − Φᵢ(s₀)), the telescoped sum with γ = 1. With a terminal potential of zero, every team
would be shifted equally and selection could not change. Evolution therefore keeps the terminal potential, and anneals
w to 0, which leaves G as the final objective.
"""

from typing import ClassVar, Literal

from domains import Spec
from domains.lanes import Floats
from domains.settings import Count
from fitness_shaping.batch import Batch, Steps
from fitness_shaping.contract import Shaping
from fitness_shaping.potentials import PotentialShaping
from fitness_shaping.requirements import Requirement
from fitness_shaping.team_score import G

_AUTO_ANNEAL_GENERATIONS = 500


def compute_shaping_reward(steps: Steps, next_potential: Floats, initial_potential: Floats | float) -> Floats:
    """Return γ · Φ(s′) − Φ(s) for each row's last step, with Φ = 0 in terminal states."""
    discounted_potential = steps.discount * next_potential * ~steps.terminal[:, None]
    return discounted_potential - steps.before(next_potential, initial_potential)


class PBRS(PotentialShaping):
    """Potential-based reward shaping: G plus w times the increase in a potential Φ.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import PBRS
        >>> def get_x_coordinates(snapshot):
        ...     return snapshot.positions[..., 0]
        >>> domain = RoverDomain(rovers=1, rover_positions=[(2, 5)], poi_positions=[(5, 5)], poi_values=[4])
        >>> ccea.credit(domain, PBRS(get_x_coordinates, weight=0.5), [[(5, 5)]]).tolist()  # 4 + 0.5 * (5 - 2)
        [5.5]
    """

    mean_follows_g: ClassVar = True
    is_team_reward: ClassVar = True
    #: `"final"` uses Φ at the end of the episode. `"path"` uses its mean over the steps, which can reward the route;
    #: it applies to evolution only.
    over: Literal["final", "path"] = "final"
    #: The generation in which w reaches 0, falling linearly from `weight`. `None` keeps w constant. `"auto"` is 500
    #: under evolution, and `None` for step rewards, which preserve the optimal policy at any weight.
    anneal: Count | Literal["auto"] | None = "auto"

    @property
    def _base_method(self) -> Shaping:
        """The method to which the potential term is added."""
        return G()

    def _get_annealed_weight(self, generation: int, auto_anneal: int | None) -> float:
        """Return w in `generation`. `auto_anneal` is the value that replaces `anneal="auto"`."""
        anneal = auto_anneal if self.anneal == "auto" else self.anneal
        return self.weight * (1 if anneal is None else max(1 - generation / anneal, 0))

    def fitness(self, batch: Batch) -> Floats:
        fitness = self._base_method.fitness(batch)
        if not (weight := self._get_annealed_weight(batch.generation, _AUTO_ANNEAL_GENERATIONS)):
            return fitness
        initial_potential, final_potential = self._compute_potentials(batch, self.over == "path")
        return fitness + weight * (final_potential - initial_potential)

    def rewards(self, steps: Steps) -> Floats:
        initial_potential, next_potential = self._compute_potentials(steps, over_path=False)
        shaping_reward = compute_shaping_reward(steps, next_potential, initial_potential)
        weight = self._get_annealed_weight(steps.generation, auto_anneal=None)
        return self._base_method.rewards(steps) + weight * shaping_reward

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return self._base_method.get_requirements(spec)

    def check_stepwise(self) -> None:
        super().check_stepwise()
        self.refuse_unused({"over": "for step-wise learners, which get the potential difference of each step"})
