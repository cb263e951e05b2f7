"""The policy form interface: the length of a genome, its initial values, and the map from inputs to outputs."""

from abc import abstractmethod
from typing import NamedTuple, Protocol, Self

import numpy as np

from domains import Domain, Spec
from domains.lanes import Floats, Integers, LaneArray
from domains.settings import Settings


class Sizes(NamedTuple):
    """The input and output sizes of one agent's policy."""

    #: The length of an observation.
    inputs: int
    #: The number of outputs.
    outputs: int
    #: Whether the action is the index of the largest output. Otherwise it is the tanh of each output.
    discrete: bool = False

    @classmethod
    def of(cls, spec: Spec) -> "Sizes":
        """Read the sizes from a domain's spec.

        Args:
            spec: The spec of the domain.

        Returns:
            The sizes of its agents' policies.
        """
        return cls(spec.inputs, spec.outputs, spec.discrete)


class PolicyKernel(Protocol):
    """A named tuple of numbers and arrays, whose method `step` is a kernel."""

    def step(self, genes: LaneArray, state: LaneArray, inputs: LaneArray, out: LaneArray) -> None:
        """Write one agent's outputs for one step. `out` is initially zero, and so is `state` in each episode."""


class PolicyForm(Settings):
    """The base class of policy architectures, such as `Dense` and `Table`. A form holds settings, and no genes."""

    @abstractmethod
    def genes(self, sizes: Sizes) -> int:
        """Count the genes of one agent.

        Args:
            sizes: The input and output sizes.

        Returns:
            The length of the genome.

        Raises:
            ValueError: If the form's settings are incompatible with `sizes`.
        """

    @abstractmethod
    def kernel(self, sizes: Sizes) -> PolicyKernel:
        """Build the kernel. Each thread calls this separately, so the result may hold scratch buffers.

        Args:
            sizes: The input and output sizes.

        Returns:
            A new named tuple with the method `step(genes, state, inputs, out)`.
        """

    def suited(self, spec: Spec | None) -> Self:
        """Resolve the settings that depend on the domain.

        Args:
            spec: The spec of the domain, or `None` if there is no domain.

        Returns:
            The form that the agents get.
        """
        return self

    def adapt_to(self, spec: Spec) -> Self | None:
        """Adapt a trained form to a domain with another number of inputs. `Team.fitted` calls this.

        Args:
            spec: The spec of that domain.

        Returns:
            A form for that domain in which the genes keep their meaning, or `None` if the form is tied to its inputs.

        Raises:
            ValueError: If the form could adapt to other input counts, but not to this domain.
        """
        return None

    def state_size(self, sizes: Sizes) -> int:
        """Count the values that an agent keeps between the steps of an episode.

        Args:
            sizes: The input and output sizes.

        Returns:
            The length of the recurrent state.
        """
        return 0

    @property
    def draws_choices(self) -> bool:
        """Whether a discrete choice is sampled from the softmax of the outputs, and not their argmax."""
        return False

    def initialise(self, sizes: Sizes, genomes: Floats) -> None:
        """Adjust the initial genomes in place.

        Args:
            sizes: The input and output sizes.
            genomes: Shape (individuals, genes), filled with zero-mean normal noise.
        """

    def gene_order(self, sizes: Sizes) -> Integers:
        """Choose the memory order in which `step` receives the genes, for speed.

        Args:
            sizes: The input and output sizes.

        Returns:
            Indices into the genome. An index may be repeated.
        """
        return np.arange(self.genes(sizes))

    def check(self, domain: Domain) -> None:
        """Check that the form can act in a domain whose sizes match.

        Args:
            domain: The domain to check against.

        Raises:
            ValueError: If the form is incompatible with `domain`.
        """
