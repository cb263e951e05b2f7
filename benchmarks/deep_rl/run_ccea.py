"""Train `CCEA` under G on each task, and store its return against environment steps. It resumes."""

from collections.abc import Iterator
from functools import partial

from mpe2.all_modules import mpe_environments
from tasks import (
    CCEA_LEARNERS,
    DEFAULT_CCEA,
    LARGE_SPREAD,
    SEED_COUNT,
    SPREAD,
    TASKS,
    TEST_EPISODE_COUNT,
    list_checkpoints,
    load_or_measure,
    parse_task_names,
)

import ccea
from domains import Controller, Domain, PettingZooDomain, RandomActions
from fitness_shaping import G

#: The name of a task's original in mpe2, and the number of episodes in which each final team is scored there.
ORIGINALS = {SPREAD: ("simple_spread", 300), "formation": ("simple_formation", 50), "line": ("simple_line", 50)}
FIRST_CHECKPOINT_STEPS = 4000


def compute_score(domain: Domain, team: Controller, episode_count: int = TEST_EPISODE_COUNT) -> float:
    """Return the mean G in test episodes, which depend on the team's seed."""
    return float(ccea.evaluate(domain, [team], episodes=episode_count).scores[0])


def compute_transfer_scores(task_name: str, team: ccea.Team) -> dict[str, float]:
    """Return the scores of `team` in the task's original and, for spread, with ten agents."""
    scores = {}
    if task_name in ORIGINALS:
        keyword, episode_count = ORIGINALS[task_name]
        module = next(module for name, module in mpe_environments.items() if keyword in name)
        scores["original"] = compute_score(PettingZooDomain(module.parallel_env), team, episode_count)
    if task_name == SPREAD:
        domain = TASKS[LARGE_SPREAD].domain
        scores["ten_agents"] = compute_score(domain, team.fitted(domain.spec))
    return scores


def train(task_name: str, learner_name: str, seed: int) -> Iterator[dict[str, float]]:
    """Yield the score of `last_team`. Each rollout counts as a full-length episode, so the steps are an upper bound."""
    domain, step_count = TASKS[task_name].domain, TASKS[task_name].ccea_step_count
    trial = CCEA_LEARNERS[learner_name].trial(domain, G(), seed)
    for checkpoint in list_checkpoints(FIRST_CHECKPOINT_STEPS, step_count):
        while trial.rollouts * domain.spec.steps < checkpoint:
            trial.step()
        row = {"steps": trial.rollouts * domain.spec.steps, "score": compute_score(domain, trial.last_team)}
        if checkpoint == step_count:
            row["best_team"] = compute_score(domain, trial.team)
            row |= compute_transfer_scores(task_name, trial.last_team) if learner_name == DEFAULT_CCEA else {}
        yield row


if __name__ == "__main__":
    for task_name in parse_task_names(__doc__):
        task = TASKS[task_name]
        load_or_measure(
            f"{task_name}; random", lambda task=task: [{"score": compute_score(task.domain, RandomActions())}]
        )
        for learner_name in task.ccea_learner_names:
            for seed in range(SEED_COUNT):
                load_or_measure(f"{task_name}; {learner_name}; {seed}", partial(train, task_name, learner_name, seed))
