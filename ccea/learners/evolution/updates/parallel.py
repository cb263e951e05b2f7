"""`PopulationSplitter`: runs a compiled update of all populations, with a range of them per thread."""

from collections.abc import Callable

from ccea.learners.evolution.updates.contract import Populations
from ccea.rollouts.threads import ThreadScheduler, limit_threads

#: With less than this size of genomes per thread, an update takes less time than waking the thread.
MIN_BYTES_PER_THREAD = 1 << 20


class PopulationSplitter:
    """Splits the populations of one run among as many threads as speed up the update."""

    def __init__(self) -> None:
        self._scheduler: ThreadScheduler | None = None

    def run(self, populations: Populations, update_range: Callable[[Populations, int, int, int], None]) -> None:
        """Call `update_range(populations, thread, start, stop)` for disjoint ranges that cover all populations."""
        population_count, pool = len(populations.genomes), populations.pool
        if pool is not None and self._scheduler is None:
            useful_threads = max(min(population_count, populations.genomes.nbytes // MIN_BYTES_PER_THREAD), 1)
            self._scheduler = ThreadScheduler(min(limit_threads(populations.threads), useful_threads))
        if pool is None or self._scheduler is None or self._scheduler.max_threads == 1:
            update_range(populations, 0, 0, population_count)
            return
        thread_count = self._scheduler.thread_count
        bounds = [population_count * thread // thread_count for thread in range(thread_count + 1)]
        self._scheduler.run(pool, lambda thread: update_range(populations, thread, bounds[thread], bounds[thread + 1]))
