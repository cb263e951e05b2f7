"""Learned against tuned hand-coded dogs, on 500 unseen starts per seed. `tune_dogs.py` does the tuning."""

import json

from herding_tasks import ROLLOUTS, TASKS, TUNED_SETTINGS_PATH
from manual_tables import write_table
from mirrored_policy import MirroredDense
from seed_tables import format_mean, format_table

import domains
from ccea import CCEA, Campaign, Dense, EvolutionStrategy, Results
from fitness_shaping import PBRS

LEARNED = "learned"
learner = CCEA(
    rollouts=ROLLOUTS,
    population=32,
    sharing="genome",
    update=EvolutionStrategy(sigma=0.05, rate=0.005, extra_rate=0.04, halving=200, decay=0.001, first_scale=0.2),
    policy=Dense((16,)),
    validation_episodes=256,
    test_episodes=500,
)
LEARNERS = {
    "ideal": learner.replace(policy=MirroredDense((16,))),
    "obstacles": learner,
    "differential drive and noise": learner.replace(policy=MirroredDense((16,), has_wheels=True)),
    "loose flock": learner,
    "split flock": learner.replace(
        policy=MirroredDense(()),
        update=learner.update.replace(sigma=0.1, rate=0.01, extra_rate=0.08),
        starts=4,
        start_generations=60,
    ),
}


def run_task(task: str) -> Results:
    """Run or resume the learned and the hand-coded teams of one task."""
    tuned_settings = json.loads(TUNED_SETTINGS_PATH.read_text())[task]
    baselines = {name: getattr(domains, name)(**settings) for name, settings in tuned_settings.items()}
    # Under G alone dogs learn to keep away, since approaching the flock first drives it from the goal.
    method = PBRS("behind", over="path", anneal=100 if LEARNERS[task].starts == 1 else 500)
    seed_count = 8 if task == "loose flock" else 20  # the difference is large there
    campaign = Campaign({task: TASKS[task]}, {LEARNED: method}, LEARNERS[task], seed_count, baselines=baselines)
    return campaign.run(f"results/herding/{task.replace(' ', '_')}")


def format_row(task: str, results: Results) -> list[str]:
    """Compare the learned teams with the hand-coded team that takes the fewest steps."""
    best_name = results.final.groupby("method")["steps"].mean().drop(LEARNED).idxmin()
    learned, hand_coded = (results.final[results.final["method"] == name] for name in (LEARNED, best_name))
    test = results.compare("steps", baseline=best_name).set_index("method").loc[LEARNED]
    return [
        task.capitalize(),
        format_mean(learned["steps"], 1),
        f"{hand_coded['steps'].mean():.1f}, `{best_name}`",
        f"{test.difference:+.1f}, p = {test.p_holm:.1g}",
        f"{learned['success'].mean():.3f}; {learned['success'].min():.2f}",
        f"{hand_coded['success'].mean():.3f}",
    ]


if __name__ == "__main__":
    results = {task: run_task(task) for task in TASKS}
    header = ["Task", "Steps", "Best hand-coded", "Difference", "Success; worst seed", "Hand-coded success"]
    write_table("studies.md", "herding", format_table(header, [format_row(*item) for item in results.items()]))
    results["obstacles"].replay(method=LEARNED).animate("results/herding/herding.gif")
