"""Every prefix of some finished episodes as a rollout, so that a kernel that scores rollouts also scores steps.

The prefix of length t consists of the first t steps. By default, the reward of step t is the fitness of the prefix of
length t minus the fitness of the prefix of length t - 1.
"""

from typing import Any, NamedTuple

import numpy as np

from domains import lanes
from domains.contract import Domain, Record, World
from domains.engine.driver import Probe
from domains.engine.latest_step import LatestStepView, get_terms
from domains.engine.simulation import Simulator
from domains.lanes import WIDTH, Floats, Integers, LaneArray, floats, spread, where
from domains.settings import ceil_div


class _PrefixTable(NamedTuple):
    """The prefixes, and a buffer for the path of one block of them."""

    episode_indices: Integers  # (rollouts,)
    lengths: Integers  # (rollouts,)
    episode_paths: Floats  # (blocks, rows, bodies * channels, WIDTH)
    path: LaneArray  # (rows, bodies, channels)
    flat_path: LaneArray  # a view of `path`: (rows, bodies * channels)


class _PrefixProbe(NamedTuple):
    """Runs `probe` on each block of prefixes. Rows after the end of a prefix repeat its last row."""

    probe: Probe
    table: _PrefixTable
    lane_episodes: LaneArray  # (1,) the episode index of each lane

    def _count_reusable_rows(self, first_rollout: int, last_rollout: int) -> int:
        """Return the number of leading rows that the block of these rollouts shares with the previous block."""
        table = self.table
        row_count = len(table.path) if first_rollout else 0
        for rollout in range(max(first_rollout - WIDTH, 0), last_rollout + 1):
            is_same_episode = table.episode_indices[rollout] == table.episode_indices[first_rollout]
            row_count = min(row_count, table.lengths[rollout] + 1 if is_same_episode else 0)
        return row_count

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        table, rollouts, flat_path, row_count = self.table, record.teams, self.table.flat_path, 0
        for lane in range(WIDTH):
            floats(self.lane_episodes)[0, lane] = table.episode_indices[rollouts[lane]]
            row_count = max(row_count, table.lengths[rollouts[lane]] + 1)
        for lane in range(WIDTH):
            episode = table.episode_indices[rollouts[lane]]
            if lane and episode == table.episode_indices[rollouts[lane - 1]]:
                continue
            for row in range(self._count_reusable_rows(rollouts[0], rollouts[-1]), row_count):
                source = table.episode_paths[episode // WIDTH, row, :, episode % WIDTH]
                for index in range(len(source)):
                    value = where(record.steps >= row, source[index], flat_path[max(row - 1, 0), index])
                    flat_path[row, index] = where(self.lane_episodes[0] == episode, value, flat_path[row, index])
        self.probe.measure(world, Record(table.path[:row_count], record.steps, record.state, rollouts), out)


class _UnpaddedProbe(NamedTuple):
    """Runs `probe` once per prefix length in a block, so that each lane's result comes from a path without padding."""

    probe: Probe
    lengths: Integers  # (rollouts,)
    results: LaneArray  # (out.size,)

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        flat_out, rollouts = out.flat, record.teams
        for lane in range(WIDTH):
            length = self.lengths[rollouts[lane]]
            if lane and length == self.lengths[rollouts[lane - 1]]:
                continue
            lanes.fill(out, 0.0)
            prefix = Record(record.path[: length + 1], min(record.steps, length), record.state, rollouts)
            self.probe.measure(world, prefix, out)
            for index in range(out.size):
                self.results[index] = where(record.steps == length, flat_out[index], self.results[index])
        for index in range(out.size):
            flat_out[index] = self.results[index]


class _LastStepProbe(NamedTuple):
    """Runs `probe` on the last two rows of each prefix."""

    probe: Probe
    table: _PrefixTable

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        table, window = self.table, floats(self.table.flat_path)
        for lane in range(WIDTH):
            episode, length = table.episode_indices[record.teams[lane]], table.lengths[record.teams[lane]]
            for row in range(2):
                source = table.episode_paths[episode // WIDTH, length - 1 + row, :, episode % WIDTH]
                for index in range(len(source)):
                    window[row, index, lane] = source[index]
        self.probe.measure(world, Record(table.path[:2], spread(1.0), record.state, record.teams), out)


class PrefixSimulator(Simulator):
    """A simulator whose rollout r is the first `lengths[r]` steps of the episode `episode_indices[r]` of `source`.

    Run the episodes in `source`, then call `load_prefixes`. Rollouts are ordered by episode, then by length.
    """

    def __init__(self, domain: Domain, world: World, episode_count: int) -> None:
        super().__init__(domain, world, episode_count * domain.spec.steps, steps=0)
        self.source = Simulator(domain, world, episode_count)
        self.steps = domain.spec.steps
        self.episode_indices = self.lengths = np.zeros(0, np.int64)
        #: The length of each episode, and the index of its first prefix.
        self.episode_lengths = self.episode_offsets = np.zeros(0, np.int64)
        block_count, row_count, *row_shape = self.source.trajectories.path.shape
        path = lanes.zeros(row_count, *row_shape)
        episode_paths = floats(self.source.trajectories.path.reshape(block_count, row_count, -1))
        self._table = _PrefixTable(self.episode_indices, self.lengths, episode_paths, path, path.reshape(row_count, -1))
        self._lane_episodes = lanes.zeros(1)
        terms = get_terms(world)
        self.latest_step = None if terms is None else LatestStepView(self, terms, self._restrict_to_last_step)
        # A world that never ends early may sum over all rows of the path, and would then count the padding too.
        self._removes_padding = self.checks_outputs or terms is not None

    def load_prefixes(self, keys: Floats) -> None:
        """Take all prefixes of the latest episodes of `source`. Episode e was run with `keys[e % len(keys)]`."""
        self.episode_lengths = self.source.get_step_counts()
        self.episode_offsets = np.cumsum(self.episode_lengths) - self.episode_lengths
        self.episode_indices = np.repeat(np.arange(len(self.episode_lengths)), self.episode_lengths)
        self.lengths = 1 + np.arange(len(self.episode_indices)) - self.episode_offsets[self.episode_indices]
        self._table = self._table._replace(episode_indices=self.episode_indices, lengths=self.lengths)
        self.reset(keys[self.episode_indices % len(keys)], len(self.lengths), self.source.present)
        block_count = ceil_div(self.count, WIDTH)
        floats(self.trajectories.steps)[:block_count] = self.lengths[self.trajectories.teams[:block_count]]

    def find_prefixes(self, episode_indices: Integers, lengths: Integers) -> Integers:
        """Return the rollout indices of the given prefixes. A length beyond its episode selects the whole episode."""
        return self.episode_offsets[episode_indices] + np.minimum(lengths, self.episode_lengths[episode_indices]) - 1

    def _restrict_to_last_step(self, probe: Probe) -> Probe:
        return _LastStepProbe(probe, self._table)

    def measure(self, probe: Probe, *shape: int) -> Floats:
        if self._removes_padding:
            probe = _UnpaddedProbe(probe, self.lengths, self.scratch_pool.get_array("unpadded results", *shape)[1])
        return super().measure(_PrefixProbe(probe, self._table, self._lane_episodes), *shape)

    def get_bodies(self, rollouts: Integers, rows: Integers) -> Floats:
        return self.source.get_bodies(self.episode_indices[rollouts], rows)

    def get_paths(self, rollouts: Integers, row_count: int) -> Floats:
        return self.source.get_paths(self.episode_indices[rollouts], row_count)
