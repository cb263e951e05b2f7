"""The rows for policy forms, twins, road networks, NumPy domains and learning methods, through each interface."""

from collections.abc import Iterator
from functools import partial

import arithmetic
import numpy as np
import rows
from rows import ROVERS, Row

from ccea import CCEA, Attention, Dense, PolicyForm, Recurrent
from domains import Foraging, NumpyDomain, RoadNetwork, SimpleSpread, SpeakerListener
from fitness_shaping import D, FitnessCritic, G, Novelty

ENTITY_ROVERS = ROVERS.replace(sensors="entities")
BATCHED_WALKERS = NumpyDomain(
    reset=lambda rng, episode_count: rng.normal(0, 0.5, (episode_count, 3, 2)),
    observe=lambda positions: positions,
    step=lambda positions, actions, rng: positions + 0.1 * actions,
    score=lambda path, presence: (path[:, -1, :, 0] * presence).sum(axis=1),
    bodies=lambda positions: positions,
    outputs=2,
    steps=20,
    batched=True,
)
SETUPS = {
    "dense rovers": (CCEA(), ROVERS),
    "recurrent rovers": (CCEA(policy=Recurrent()), ROVERS),
    "entity rovers": (CCEA(), ENTITY_ROVERS),
    "entity rovers with memory": (CCEA(policy=Attention(heads=2, memory=4)), ENTITY_ROVERS),
    "SimpleSpread": (CCEA(), SimpleSpread()),
    "SimpleSpread of 20": (CCEA(), SimpleSpread(agents=20)),
    "SpeakerListener": (CCEA(), SpeakerListener()),
    "Foraging": (CCEA(), Foraging()),
    "RoadNetwork": (CCEA(), RoadNetwork(agents=40)),
    "batched NumpyDomain": (CCEA(), BATCHED_WALKERS),
}


def time_frozen_partners(pool_size: int) -> tuple[float, float]:
    pool = [CCEA().trial(ROVERS, G(), seed).team for seed in range(pool_size)]
    return rows.time_run(CCEA(frozen=dict.fromkeys(range(ROVERS.rovers // 2), pool)), ROVERS, D())


def time_ask_and_tell(form: PolicyForm) -> tuple[float, float]:
    """Time a generation of `SimpleSpread`'s sizes, without its simulation."""
    spec = SimpleSpread().spec
    search = CCEA(policy=form).start(spec.agents, spec.inputs, spec.outputs, discrete=True)
    observations = np.random.default_rng(0).random((len(search.ask()), spec.agents, spec.inputs))

    def run_generation() -> None:
        teams = search.ask()
        state = teams.new_state()
        search.tell([teams.act(observations, state) for _ in range(spec.steps)][-1][:, 0])

    action_count = len(observations) * spec.agents * spec.steps
    return rows.time_repeated_calls(
        run_generation, action_count * arithmetic.count_policy_operations(search.architecture.get_member(0))
    )


def generate_rows() -> Iterator[Row]:
    for name, (learner, domain) in SETUPS.items():
        yield Row("features in run", name, partial(rows.time_run, learner, domain, G()))
    for name, (learner, domain) in SETUPS.items():
        yield Row("features in evaluate", name, partial(rows.time_evaluate, domain, 256, learner))
    for name, (learner, domain) in SETUPS.items():
        yield Row("features in rollout", name, partial(rows.time_rollout, domain, learner))
    for name, (learner, domain) in SETUPS.items():
        if learner.policy is None:
            yield Row("features in the vector environment", name, partial(rows.time_vector_env, domain, 256))
    for name in ("dense rovers", "entity rovers", "SimpleSpread", "RoadNetwork", "batched NumpyDomain"):
        learner, domain = SETUPS[name]
        yield Row("features in Campaign", name, partial(rows.time_campaign, learner, domain, G(), 2))
    with_callback = partial(rows.time_campaign, CCEA(), ROVERS, G(), 2, lambda progress: None)
    yield Row("features in Campaign", "dense rovers with a callback", with_callback)
    for form in (Dense(), Recurrent(), Attention(layout=SimpleSpread().spec.entities)):
        yield Row("features in ask and tell", type(form).__name__, partial(time_ask_and_tell, form))
    group = "features of learning"
    for method in (G(), D(), Novelty(D()), FitnessCritic()):
        yield Row(group, method.label, partial(rows.time_run, CCEA(), ROVERS, method))
    for restarts in (False, True):
        learner = CCEA(update="es", restarts=restarts)
        yield Row(group, f"the strategy, {restarts=}", partial(rows.time_run, learner, ROVERS, D()))
    for pool_size in (1, 8):
        yield Row(group, f"frozen partners from {pool_size} teams", partial(time_frozen_partners, pool_size))
