"""The update contract: an `Update` holds settings, and `Populations` holds the data that it modifies."""

from abc import abstractmethod
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ccea.files import Arrays
from domains.lanes import Floats, Integers
from domains.settings import Settings


@dataclass(eq=False)
class Populations:
    """The populations of one run, as an `Update` receives them: one per agent, or one that all agents share."""

    #: The genomes, (populations, size, genes). An update overwrites them in place with the next generation.
    genomes: Floats
    #: Each individual's shaped fitness in the generation just evaluated, (populations, size). Higher is better.
    fitness: NDArray[np.float64]
    #: The mean of the distribution of the initial genomes, (populations, genes).
    origin: Floats
    #: The standard deviation of the initial genomes around `origin`.
    spread: float
    #: The root of the update's random streams, for compiled code. NumPy code calls `random`.
    stream: np.uint64
    #: Whether all populations are samples of one shared policy. This requires `Update.samples_each_agent`.
    shared: bool = False
    #: Each population's group index, (populations,). A group shares one policy. If `shared` is true, all are 0.
    groups: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    #: The zero-based index of the generation just evaluated. A restart counts from 0 again, with another `stream`.
    generation: int = 0
    #: The fitness per objective, (populations, size, objectives), if `Update.keeps_objectives_apart` is true.
    objectives: Any = None
    #: The members of the best team, each as population * size + index, if `Update.keeps_elite` is true.
    elite: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    #: All state that the update carries between generations, as named arrays. Checkpoints store it.
    state: Arrays = field(default_factory=dict)
    #: Anything that `Update.start` can recreate, such as compiled code and buffers. Checkpoints omit it.
    scratch: Any = None
    #: Worker threads that the update may use, or `None`.
    pool: Executor | None = None
    #: The maximum number of threads, including the calling thread.
    threads: int = 1

    def spread_around_origin(self, update: "Update") -> float:
        """Check that each initial population is a sample around `origin`, as a unimodal search distribution needs.

        Args:
            update: The calling update, which the error message names.

        Returns:
            `spread`, clamped to at least 1e-6.

        Raises:
            ValueError: If a gene differs from `origin` by more than 10 times that value.
        """
        spread = max(self.spread, 1e-6)
        if np.abs(self.genomes - self.origin[:, None]).max() > 10 * spread:
            raise ValueError(
                f"{update!r} searches around one point per population, so a shared population cannot start from an "
                f"initial team with different members; use sharing='none' or initial.resized(1)"
            )
        return spread

    def random(self) -> np.random.Generator:
        """Create the random generator of the current generation.

        Returns:
            A new generator that depends only on the seed and the generation, so it needs no checkpoint.
        """
        return np.random.default_rng([int(self.stream), self.generation])


class Update(Settings):
    """The base class of update rules, which compute the next generation's genomes from the current fitness.

    An update holds only settings; its mutable state belongs in `Populations.state`. A subclass implements `renew`.

    Example:
        >>> import numpy as np
        >>> import ccea
        >>> class ResampleAroundBest(ccea.Update):
        ...     sigma: float = 0.1
        ...
        ...     def renew(self, populations):
        ...         genomes = populations.genomes
        ...         best = genomes[np.arange(len(genomes)), populations.fitness.argmax(axis=1)]
        ...         genomes[...] = best[:, None] + populations.random().normal(0, self.sigma, genomes.shape)
        >>> search = ccea.CCEA(population=8, update=ResampleAroundBest()).start(agents=2, inputs=3, outputs=1)
        >>> search.tell(np.arange(len(search.ask())))
        >>> search.generation
        1
    """

    #: Whether individuals 2k and 2k + 1 form a pair. A pair gets paired teammates, and episodes that only it uses.
    paired: ClassVar[bool] = False
    #: Whether each agent gets a separate population even under `sharing`, which `Populations.shared` then reports.
    samples_each_agent: ClassVar[bool] = False
    #: Whether `renew` reads `Populations.groups`, as `sharing="type"` requires. It needs `samples_each_agent` too.
    supports_type_sharing: ClassVar[bool] = False
    #: Whether individuals survive or are discarded by their own fitness. Such selection is sensitive to noise, so
    #: `episodes="auto"` may then be more than 1.
    selects_survivors: ClassVar[bool] = False

    def start(self, populations: Populations) -> None:
        """Initialise `populations.state` and `populations.scratch`. By default it does nothing.

        Args:
            populations: The populations, with their initial genomes, which this method may overwrite.
        """

    @abstractmethod
    def renew(self, populations: Populations) -> None:
        """Write the next generation into `populations.genomes`.

        Args:
            populations: The populations, with the fitness of the generation just evaluated.
        """

    def centre(self, populations: Populations) -> Floats | None:
        """Get a team that represents the search without being in the populations, such as a distribution's mean.

        Args:
            populations: The populations, after `start` or `renew`.

        Returns:
            Genomes of shape (populations, genes), which are validated periodically as a candidate for the best team.
            With `None`, the default, the best team is selected among the evaluated individuals.
        """
        return None

    @property
    def keeps_elite(self) -> bool:
        """Whether `renew` leaves the individuals in `Populations.elite` unchanged."""
        return False

    @property
    def guaranteed_survivors(self) -> int:
        """The number of fittest individuals per population that `renew` always leaves unchanged."""
        return 0

    @property
    def keeps_objectives_apart(self) -> bool:
        """Whether `renew` reads `Populations.objectives`."""
        return False

    @property
    def ranks_by_fronts(self) -> bool:
        """Whether `Populations.fitness` is the NSGA-II rank over several objectives, instead of their weighted sum."""
        return False

    def check(self, size: int) -> None:
        """Check that the update supports a population size.

        Args:
            size: The number of individuals per population.

        Raises:
            ValueError: If it does not.
        """

    def memory_bytes(self, populations: int, size: int, genes: int) -> int:
        """Estimate the memory that the update needs in addition to the genomes.

        Args:
            populations: The number of populations.
            size: The number of individuals per population.
            genes: The length of a genome.

        Returns:
            The bytes of its state and temporary arrays.
        """
        return 0
