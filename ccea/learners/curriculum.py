"""Curriculum learning: evolution on easier domains first, with promotion by score."""

import dataclasses
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from ccea.files import Arrays, select_by_prefix
from ccea.learners.contract import Learner, Trial
from ccea.learners.evolution.coevolution import CCEA
from ccea.learners.evolution.config import resolve_config
from ccea.learners.evolution.generation import EvolutionTrial
from ccea.learners.result import Budget, Result
from ccea.policies.contract import Sizes
from ccea.policies.team import Team
from domains import Domain
from domains.settings import Count, Number, Settings
from fitness_shaping import Shaping


class Lesson(Settings):
    """One stage of a `Curriculum`: a domain, and the condition for promotion to the next stage."""

    positional: ClassVar = ("domain", "score")
    #: The domain to train on. Its actions must match the final task's, and so must its inputs unless the policy adapts.
    domain: Domain
    #: The lesson ends when the best team's G in `domain` reaches this value.
    score: Number
    #: The maximum number of generations, after which the lesson ends even if `score` is not reached.
    patience: Count = 200


class Curriculum(Learner):
    """Evolves on each lesson in order and then on the task. Each stage starts from the best team of the previous one.

    The learning curve is always G on the task, and all lessons count towards the budget. Team sizes may differ.

    Example:
        >>> import ccea
        >>> from domains import RoverDomain
        >>> task = RoverDomain(rovers=3, steps=5)
        >>> lesson = ccea.Lesson(task.replace(rovers=2), score=1e6, patience=2)
        >>> ccea.Curriculum([lesson], generations=4).run(task, progress=False).traces["lesson"].tolist()
        [0.0, 0.0, 1.0, 1.0]
    """

    positional: ClassVar = ("lessons", "learner")
    #: The stages before the task, in order.
    lessons: Annotated[tuple[Lesson, ...], Field(min_length=1)]
    #: The learner of every stage. Its budget, episode counts and memory limit apply unless the curriculum sets them.
    learner: CCEA = CCEA()

    @model_validator(mode="before")
    @classmethod
    def _inherit_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(learner := settings.get("learner"), CCEA):
            return settings
        has_budget = settings.get("generations") or settings.get("rollouts")
        names = [name for name in Learner.model_fields if not (has_budget and name in Budget._fields)]
        return {name: getattr(learner, name) for name in names} | settings

    def evolution(self, **changes: Any) -> CCEA:
        """Create the learner of a stage.

        Args:
            **changes: Settings of `CCEA` to override.

        Returns:
            A copy of `learner` with the curriculum's episode counts and memory limit.
        """
        overrides = {name: getattr(self, name) for name in ("validation_episodes", "test_episodes", "memory_limit")}
        return self.learner.replace(**overrides | changes)

    def _list_domains(self, task: Domain) -> list[Domain]:
        return [*(lesson.domain for lesson in self.lessons), task]

    def memory_needs(self, domain: Domain, shaping: Shaping, threads: int = 1) -> dict[str, int]:
        """Return the memory estimate of the largest stage. See `Learner.memory_needs`."""
        estimates = [self.evolution().memory_needs(stage, shaping, threads) for stage in self._list_domains(domain)]
        return max(estimates, key=lambda needs: sum(needs.values()))

    def checkpoint_bytes(self, domain: Domain, shaping: Shaping) -> int:
        """Return the checkpoint size of the largest stage. See `Learner.checkpoint_bytes`."""
        return max(self.evolution().checkpoint_bytes(stage, shaping) for stage in self._list_domains(domain))

    def check(self, domain: Domain, shaping: Shaping, threads: int = 1) -> None:
        """Check every stage, and that its inputs and actions match the task's. See `Learner.check`."""
        super().check(domain, shaping, threads)
        if self.learner.traces:
            raise ValueError(
                f"learner.traces must be empty, since traces differ between lessons; got {self.learner.traces}. A "
                f"curriculum records only the trace 'lesson' and those of the shaping method"
            )
        for stage in self._list_domains(domain):
            self.evolution().check(stage, shaping, threads)
            sizes = Sizes.of(stage.spec)
            if stage.spec.entities:  # a policy such as `Attention` adapts to the task's number of inputs
                config = resolve_config(self.learner, stage.spec, shaping)
                architecture = config.build_architecture(config.count_evolving_agents(stage.spec), sizes, stage.spec)
                sizes = architecture.adapt_to(domain.spec).sizes
            for name in Sizes._fields:
                if (actual := getattr(sizes, name)) != (expected := getattr(domain.spec, name)):
                    raise ValueError(f"the lesson {stage!r} must have the task's {name}={expected}; got {actual}")

    def trial(self, domain: Domain, shaping: Shaping, seed: int, threads: int = 1) -> Trial:
        """Create a trial at the first lesson. See `Learner.trial`."""
        return _CurriculumTrial(self, domain, shaping, seed, threads)


class _CurriculumTrial(Trial):
    """Runs one evolution trial per stage. Stage k is lesson k, and the last stage is the task."""

    learner: Curriculum

    def __init__(self, learner: Curriculum, domain: Domain, shaping: Shaping, seed: int, threads: int) -> None:
        super().__init__(learner, domain, shaping, seed, threads)
        self._start_stage(0)

    def _start_stage(self, stage: int) -> None:
        self._stage = stage
        domain, learner = self.learner._list_domains(self.domain)[stage], self.learner.evolution()
        if not self._is_final_stage:
            learner = learner.replace(test_episodes=1)  # a lesson's test score is never reported
        if stage:
            learner = learner.starting_from(self._stage_trial.team)
        self._stage_trial: EvolutionTrial = learner.trial(domain, self.shaping, self.seed, self.threads)
        self.memory = self._stage_trial.memory  # each stage learns anew, since its team size may differ

    @property
    def _is_final_stage(self) -> bool:
        return self._stage == len(self.learner.lessons)

    @property
    def team(self) -> Team:
        return self._stage_trial.team.fitted(self.domain.spec)

    @property
    def last_team(self) -> Team:
        return self._stage_trial.last_team.fitted(self.domain.spec)

    def _is_lesson_complete(self) -> bool:
        if self._is_final_stage:
            return False
        lesson = self.learner.lessons[self._stage]
        return self._stage_trial.search.score >= lesson.score or self._stage_trial.generation >= lesson.patience

    def learn(self) -> bool:
        if self._is_lesson_complete():
            self._start_stage(self._stage + 1)
        trial, best_team = self._stage_trial, self._stage_trial.search.best_team
        previous_rollouts, previous_replacements = trial.rollouts, best_team.replacements
        trial.pool = self.pool
        trial.step()
        self.note_fitness(trial.search.fitness)
        self.rollouts += trial.rollouts - previous_rollouts
        self.method_traces = trial.method_traces
        self.record("lesson", self._stage)
        return best_team.replacements > previous_replacements

    def _compute_best_score(self) -> float:
        return self._stage_trial.score if self._is_final_stage else self.test().score

    def result(self) -> Result:
        result = super().result()
        if not self._is_final_stage:
            return result
        task = self._stage_trial.result()
        return dataclasses.replace(result, front=task.front, metrics=task.metrics, chosen=task.chosen)

    def state(self) -> Arrays:
        return {
            "stage": np.array(self._stage),
            **{f"lesson.{name}": values for name, values in self._stage_trial.checkpoint().items()},
        }

    def load_state(self, arrays: Arrays) -> None:
        self._start_stage(int(arrays["stage"]))
        self._stage_trial.restore(select_by_prefix("lesson.", arrays))
