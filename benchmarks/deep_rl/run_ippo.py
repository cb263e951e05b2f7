"""Train IPPO with both policies on each task, and store its return against environment steps. It resumes."""

from functools import cache, partial

from tasks import TASKS, Budget, load_or_measure, parse_task_names, pin_to_one_core

#: Each learning rate is tried on this seed, for this fraction of the steps.
TUNING_SEED, TUNING_FRACTION = 1000, 0.3


def run_learner(task_name: str, learner_name: str, budget: Budget) -> None:
    from ippo import IPPO

    get_learner = cache(partial(IPPO, TASKS[task_name].domain, learner_name))

    def compute_tuning_score(learning_rate: float) -> float:
        step_count = round(TUNING_FRACTION * budget.step_count)
        name = f"{task_name}; tuning of {learner_name}; {learning_rate}"
        rows = load_or_measure(name, lambda: get_learner().train(TUNING_SEED, learning_rate, step_count, True))
        return rows[-1]["score"]

    rates = budget.learning_rates
    learning_rate = max(rates, key=compute_tuning_score) if len(rates) > 1 else rates[0]
    for seed in range(budget.seed_count):
        load_or_measure(
            f"{task_name}; {learner_name}; {seed}",
            lambda seed=seed: get_learner().train(seed, learning_rate, budget.step_count, False),
        )


if __name__ == "__main__":
    pin_to_one_core()
    for task_name in parse_task_names(__doc__):
        for learner_name, budget in TASKS[task_name].ippo_budgets.items():
            run_learner(task_name, learner_name, budget)
