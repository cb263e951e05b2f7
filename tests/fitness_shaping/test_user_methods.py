"""User-defined methods that compare rows, or that have learned state."""

import numpy as np
import pytest

import ccea
from ccea import CCEA, Dense
from domains import Beach, RoverDomain, underwater
from fitness_shaping import PBRS, ApproxD, D, G, Shaping
from tests.factories import assert_matches_direct_runs

ROVERS = RoverDomain(rovers=3, steps=9, size=12)
ROW_ERROR = "must compute each row from that row alone"


def compute_novelty(batch):
    final_positions = batch.positions[:, -1, : batch.agents]
    distances = np.linalg.norm(final_positions[:, None] - final_positions[None], axis=-1)
    return np.sort(distances, axis=1)[:, 1:6].mean(1)


def subtract_batch_mean(batch):
    return batch.score - batch.score.mean()


class RankPreference(G):
    def preference(self, batch):
        return batch.score.argsort().argsort()


ROW_DEPENDENT_METHODS = {
    "novelty": compute_novelty,
    "small novelty bonus": lambda batch: batch.score[:, None] + 0.01 * compute_novelty(batch),
    "centred": subtract_batch_mean,
    "constant mean": lambda batch: np.full(len(batch.score), batch.score.mean()),
    "rank": lambda batch: batch.score.argsort().argsort(),
    "z-score": lambda batch: subtract_batch_mean(batch) / batch.score.std(),
    "maximum": lambda batch: batch.score / batch.score.max(),
    "minimum": lambda batch: batch.score - batch.score.min(),
    "neighbour": lambda batch: np.roll(batch.score, 1),
    "noise per row": lambda batch: batch.score + batch.random().normal(size=len(batch.score)),
    "potential": PBRS(lambda snapshot: snapshot.positions[..., 0] - snapshot.positions[..., 0].mean(0)),
    "preference": RankPreference(),
}


@pytest.mark.parametrize("name", ROW_DEPENDENT_METHODS)
@pytest.mark.parametrize(("population", "threads"), [(6, 1), (64, 1), (64, 3)])
def test_row_dependent_method_is_rejected_in_the_first_generation(name, population, threads):
    with pytest.raises(ValueError, match=ROW_ERROR):
        CCEA(generations=1, population=population).run(ROVERS, ROW_DEPENDENT_METHODS[name], threads=threads)


def test_row_dependence_that_starts_later_is_rejected():
    with pytest.raises(ValueError, match=ROW_ERROR):
        CCEA(generations=8).run(ROVERS, lambda batch: subtract_batch_mean(batch) * (batch.generation > 4))


def test_row_dependence_is_rejected_when_one_rollout_first_scores():
    domain = RoverDomain(rovers=1, rover_positions=[(5, 5)], poi_positions=[(12, 5)], poi_values=[1], radius=2)
    genomes = np.zeros((100, 1, 18), np.float32)
    for _ in range(4):  # the fifth call is not on the exponential schedule
        assert not ccea.evaluate(domain, genomes, subtract_batch_mean, policy=Dense(())).scores.any()
    genomes[37, 0, 0] = 1
    with pytest.raises(ValueError, match=ROW_ERROR):
        ccea.evaluate(domain, genomes, subtract_batch_mean, policy=Dense(()))


def test_credit_rejects_row_dependence_across_chunks(monkeypatch):
    monkeypatch.setattr("ccea.rollouts.evaluator.CHUNK_BYTES", 1)
    with pytest.raises(ValueError, match=ROW_ERROR):
        ccea.credit(ROVERS, subtract_batch_mean, np.random.default_rng(0).uniform(0, 12, (40, 2, 3, 2)))


def test_row_check_changes_no_result_and_has_no_steady_cost():
    generations = []

    def compute_difference(batch):
        generations.append(batch.generation)
        return D(resimulate=True).fitness(batch)

    learner, domain = CCEA(generations=20, population=20, episodes=2), underwater(size=12, randomize=True)
    actual, expected = learner.run(domain, compute_difference), learner.run(domain, D(resimulate=True))
    assert actual.team == expected.team and actual.rollouts.tolist() == expected.rollouts.tolist()
    call_counts = np.bincount(generations)
    assert np.flatnonzero(call_counts > call_counts.min()).tolist() == [0, 1, 3, 7, 15]


def test_matrix_products_and_shared_random_values_are_accepted():
    def compute_projection(batch):
        features = batch.positions.reshape(len(batch.score), -1)
        return features @ batch.random().normal(size=(features.shape[1], batch.agents)).astype(np.float32)

    CCEA(generations=4, population=100).run(ROVERS, compute_projection)


class ForwardsMemory(Shaping):
    def fitness(self, batch):
        return ApproxD().fitness(batch)

    def memory(self, domain):
        return ApproxD().memory(domain)


class ForwardsMemoryAndLearn(ForwardsMemory):
    def fitness(self, batch):
        batch.note(scores=batch.score)
        return super().fitness(batch)

    def learn(self, memory, notes):
        assert len(notes["scores"]) == len(notes["targets"])
        ApproxD().learn(memory, notes)


@pytest.mark.parametrize("method", [lambda batch: ApproxD().fitness(batch), ForwardsMemory()])
def test_nested_method_that_cannot_learn_is_rejected(method):
    with pytest.raises(ValueError, match=r"ApproxD.*forward.*memory\(\) and learn\(\)"):
        ccea.evaluate(ROVERS, np.zeros((2, 3, 18)), method, policy=Dense(()))


def test_nested_method_with_forwarded_state_equals_the_method_alone():
    learner = CCEA(generations=4, population=40)
    assert learner.run(ROVERS, ForwardsMemoryAndLearn(), threads=2).team == learner.run(ROVERS, ApproxD()).team


def make_stateful_method(initial, update=lambda memory, notes: None, on_batch=lambda batch: None):
    class StatefulMethod(Shaping):
        def memory(self, domain):
            return dict(initial)

        def fitness(self, batch):
            on_batch(batch)
            return batch.score

        def learn(self, memory, notes):
            update(memory, notes)

    return StatefulMethod()


@pytest.mark.parametrize("value", [{0.0}, [1.0], None, np.array([object()])], ids=type)
def test_memory_that_cannot_be_stored_is_rejected_before_training(value):
    with pytest.raises(ValueError, match=r"memory\['model'\] of StatefulMethod must be a numeric"):
        CCEA().check(ROVERS, make_stateful_method({"model": value}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"update": lambda memory, notes: memory.update(model=object())}, "must be a numeric"),
        ({"update": lambda memory, notes: memory.update(extra=1.0)}, r"must have the keys.*got \['extra', 'model'\]"),
        ({"on_batch": lambda batch: batch.memory.__setitem__("model", 1.0)}, "read-only"),
        ({"on_batch": lambda batch: batch.note(mean=batch.score.mean())}, "'mean' must have a first axis of 2 rows"),
    ],
)
def test_state_update_that_is_not_reproducible_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        ccea.evaluate(ROVERS, np.zeros((2, 3, 18)), make_stateful_method({"model": 0.0}, **options), policy=Dense(()))


def test_order_of_notes_does_not_depend_on_threads():
    received = []

    def note_twice(batch):
        batch.note(values=batch.score)
        batch.note(values=-batch.score)

    method = make_stateful_method({}, lambda memory, notes: received.append(notes["values"]), note_twice)
    for threads in (1, 2):
        CCEA(generations=1, population=40).run(Beach(agents=4, minority=0.5), method, threads=threads)
    np.testing.assert_array_equal(*received)


class RunningBaseline(Shaping):
    def memory(self, domain):
        return {"baseline": 0.1}

    def fitness(self, batch):
        batch.note(scores=batch.score)
        return abs(batch.score - batch.memory["baseline"])

    def learn(self, memory, notes):
        memory["baseline"] = 0.5 * float(memory["baseline"]) + 0.5 * float(notes["scores"].mean())


def test_method_with_scalar_memory_resumes_exactly(tmp_path):
    campaign = ccea.Campaign(ROVERS, RunningBaseline(), CCEA(generations=4, population=8), seeds=1)
    assert_matches_direct_runs(campaign, campaign.run(tmp_path, slice_seconds=0, workers=1))
