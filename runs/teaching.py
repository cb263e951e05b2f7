"""Teaching schemes against direct learning, for three dogs and 50 sheep, at an equal number of rollouts.

The saved team and the demonstrations come from a seed that is not reported. Their cost is printed, and not counted.
"""

from ccea import CCEA, Campaign, Curriculum, Lesson, Results, demonstrate, export, imitate
from domains import Circle, Shepherding
from fitness_shaping import PBRS, G

task = Shepherding(steps=700)
budget = {"rollouts": 1440, "test_episodes": 32}
common_settings = {"population": 32, "hidden": (10,), "validation_episodes": 16, **budget}
direct_learner = CCEA(survival=0.25, mutation="gaussian", **common_settings)

single_dog_result = direct_learner.run(task.replace(dogs=1, sheep=20), seed=1000, progress=False)
imitation_team = imitate(*(array[::5] for array in demonstrate(task, Circle(), episodes=16, seed=1000)))
print(f"The saved team took {single_dog_result.rollouts[-1]} rollouts, and the demonstrations 16")
lessons = [Lesson(task.replace(sheep=5, size=60), 1.6, patience=10), Lesson(task.replace(sheep=20), 1.2, patience=10)]
schemes = {
    "direct": (G(), direct_learner),
    "one shared policy": (G(), direct_learner.replace(sharing="policy")),
    "from one dog's team": (G(), direct_learner.replace(initial=single_dog_result.team)),
    "from demonstrations": (G(), direct_learner.replace(initial=imitation_team)),
    "curriculum": (G(), Curriculum(lessons, direct_learner, **budget)),
    "roles, particle swarm": (PBRS("roles", over="path", anneal=None), CCEA(update="swarm", **common_settings)),
}
for name, (shaping, learner) in schemes.items():
    Campaign({"3 dogs, 50 sheep": task}, {name: shaping}, {name: learner}, seeds=20).run("results/teaching")

results = Results.load("results/teaching")
results.plot_curves("rollouts").savefig(results.folder / "teaching.png")
for metric in ("score", "success"):
    export(results.compare(metric), results.folder / f"{metric}.md")
