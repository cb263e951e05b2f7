"""The records that `PrefixSimulator` passes to a probe."""

from typing import NamedTuple

import numpy as np
import pytest

from domains import Beach, GaussianSqueeze, RandomActions, SimpleSpread, X
from domains.engine import probes
from domains.engine.layout import extract_paths
from domains.engine.prefixes import PrefixSimulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.lanes import spread
from tests.factories import Tug

EPISODE_COUNT, ROW_COUNT = 20, 100


class WeightedSumProbe(NamedTuple):
    """Sums a body's x over `ROW_COUNT` rows, weighted by the row number. Rows after the end repeat the last."""

    body: int

    def measure(self, world, record, out):
        total = spread(0.0)
        for row in range(ROW_COUNT):
            total += (row + 1) * record.path[min(row, len(record.path) - 1), self.body, X]
        out[0] = total


class StepCountProbe(NamedTuple):
    """Counts the steps from the length of the path, which padding would increase."""

    initial_rows: int

    def measure(self, world, record, out):
        out[0] = len(record.path) - self.initial_rows


def make_prefixes(domain):
    prefixes = PrefixSimulator(domain, domain.world(0), EPISODE_COUNT)
    keys = EpisodeKeyStream(0, Purpose.TRAINING).generate_keys(EPISODE_COUNT)
    prefixes.source.run(RandomActions().policy(domain), EPISODE_COUNT, keys)
    prefixes.load_prefixes(keys)
    return prefixes


@pytest.mark.parametrize("domain", [Beach(agents=2, steps=70), Beach(agents=2, steps=3), Tug(noise=3)], ids=str)
def test_a_probe_receives_each_prefix(domain):
    prefixes = make_prefixes(domain)
    expected = np.array(
        [
            path[np.minimum(np.arange(ROW_COUNT), length)]
            for path, step_count in zip(extract_paths(prefixes.source), prefixes.source.get_step_counts(), strict=True)
            for length in range(1, step_count + 1)
        ]
    )
    np.testing.assert_array_equal(extract_paths(prefixes), expected[:, : domain.spec.steps + 1])
    for _ in range(2):  # the second call starts with the rows that the first left in the buffer
        actual = prefixes.measure(WeightedSumProbe(1), 1)[0]
        np.testing.assert_allclose(actual, expected[:, :, 1, X] @ np.arange(1, ROW_COUNT + 1), rtol=1e-4, atol=0.05)


@pytest.mark.parametrize("domain", [SimpleSpread(steps=7), Tug(noise=3)], ids=str)
def test_a_world_that_may_sum_over_rows_receives_no_padding(domain):
    prefixes = make_prefixes(domain)
    np.testing.assert_array_equal(prefixes.measure(StepCountProbe(1), 1)[0], prefixes.lengths)


@pytest.mark.parametrize("domain", [Beach(agents=9), Beach(agents=9, minority=0.4), GaussianSqueeze(agents=9, mu=30)])
def test_marginals_of_tabular_domains_equal_rescoring(domain):
    simulator = make_prefixes(domain).source
    np.testing.assert_equal(probes.compute_marginals(simulator, 8, True), probes.compute_marginals(simulator, 8, False))
