"""`Spec`: the facts about a domain that learners and shaping methods can read. Its fields are grouped by concern."""

from dataclasses import dataclass, replace

from domains.entities import EntityLayout
from domains.validation import format_mismatch


@dataclass(frozen=True, kw_only=True)
class _TeamFields:
    """The bodies of a domain, and how they affect each other."""

    #: The number of bodies with a policy. They are the first bodies.
    agents: int
    #: The number of further bodies without a policy, for a domain that keeps the default `state`.
    passive: int = 0
    #: The name of each agent's type, if there are several types.
    types: tuple[str, ...] = ()
    #: Whether all agents have the same role, so that one policy suits them all.
    interchangeable: bool = False
    #: Whether agents can fail during an episode.
    agents_fail: bool = False
    #: The indices of the agents that act on nearby bodies. The world must then have the kernel `influences`.
    influencers: range = range(0)
    #: The indices of the bodies on which the `influencers` act.
    influenced: range = range(0)


@dataclass(frozen=True, kw_only=True)
class _ObservationFields:
    """What an agent observes."""

    #: The length of an agent's observation.
    inputs: int
    #: The number of inputs that each agent uses, if some use fewer than `inputs`. The remaining inputs are zero.
    input_counts: tuple[int, ...] = ()
    #: A name for the meaning of the inputs, such as `"4 sectors of inverse-square density"`. A team is refused in a
    #: domain with a different name. The empty string means unknown, and matches any.
    observation_encoding: str = ""
    #: The names of the categories that an agent senses separately, in the order of its inputs. A team is refused in a
    #: domain with different names or a different order.
    sensed: tuple[str, ...] = ()
    #: The entities in an observation and the directions of the outputs: one layout for all agents, or one for each.
    #: `CCEA` then uses the `Attention` policy.
    entities: EntityLayout | tuple[EntityLayout, ...] | None = None
    #: Whether inputs span orders of magnitude, as inverse-square readings do. Dense networks then take their logarithm.
    wide_inputs: bool = False
    #: (low, high) for each input, if inputs are far from [-1, 1]. Dense networks map these to -1 and 1.
    input_ranges: tuple[tuple[float, float], ...] = ()
    #: Unordered lists of (x, y) offsets among the inputs, each as (index of its first input, number of pairs). Dense
    #: networks sort each list by distance.
    offset_lists: tuple[tuple[int, int], ...] = ()
    #: The number of discrete states of an agent, if there are few enough for a table.
    states: int = 0
    #: The index of the discrete state is the dot product of the observation and these weights.
    state_weights: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _ActionFields:
    """What an agent's action is."""

    #: The length of an action, each component in [-1, 1]; or, if `discrete`, the number of choices.
    outputs: int
    #: Whether an action is the index of one of `outputs` choices.
    discrete: bool = False
    #: The number of choices of each agent, if they differ. The domain is then not `discrete`: it takes the argmax of
    #: the agent's first `choice_counts[agent]` outputs.
    choice_counts: tuple[int, ...] = ()
    #: Whether a domain that is not `discrete` derives choices from some outputs in another way.
    reads_choices: bool = False


@dataclass(frozen=True, kw_only=True)
class _EpisodeFields:
    """How long episodes last, how they vary, and what simulates them."""

    #: The maximum number of steps in an episode.
    steps: int
    #: Whether episodes differ from each other.
    stochastic: bool = False
    #: Whether each episode is a new task instance, such as a new map, and not one instance with noise.
    varied: bool = False
    #: Whether reaching `steps` is a truncation, after which step-wise learners bootstrap, and not a termination.
    open_ended: bool = False
    #: Whether part of each step runs in Python, in `Domain.host`.
    hosted: bool = False


@dataclass(frozen=True, kw_only=True)
class _ScoreFields:
    """What is scored, and which counterfactuals are valid."""

    #: The names of the values that the world's `score` kernel writes.
    objectives: tuple[str, ...] = ("score",)
    #: The names of the values that the world's `metrics` kernel writes.
    metrics: tuple[str, ...] = ()
    #: Whether only particular sequences of discrete choices score, as on a grid. Policies then sample their choices.
    sparse: bool = False
    #: Whether the score reads the agents' own paths, and not only those of other bodies.
    direct: bool = True
    #: Whether agents send messages. An edited record cannot show their effect, so `D`, `Dpp` and `Shapley` then
    #: re-simulate.
    talks: bool = False
    #: Combinations of agent types that score together. `Dpp` completes them with counterfactual partners.
    crews: tuple[tuple[str, ...], ...] = ()
    #: The number of clones of an agent beyond which the score no longer changes, if there is one.
    useful_clones: int | None = None
    #: Whether the score is a function of positions alone, so that `ccea.credit` accepts recorded positions.
    scores_positions: bool = True
    #: Whether the score is computed in Python, by `Domain.host_score`.
    scored_by_host: bool = False


@dataclass(frozen=True, kw_only=True)
class Spec(_ScoreFields, _EpisodeFields, _ActionFields, _ObservationFields, _TeamFields):
    """The sizes and traits of a domain: the only description that learners and shaping methods read.

    Raises:
        ValueError: If a size is not a positive integer, or a per-agent or per-input tuple has the wrong length.

    Example:
        >>> from domains import Spec
        >>> Spec(agents=3, steps=20, inputs=4, outputs=5, discrete=True).actions
        1
    """

    def __post_init__(self) -> None:
        # Built-in kernels do not check their indices, so these conditions must hold before any kernel runs.
        for name, minimum in {"agents": 1, "steps": 1, "inputs": 1, "outputs": 1, "passive": 0}.items():
            if not hasattr(size := getattr(self, name), "__index__") or size < minimum:
                raise ValueError(format_mismatch(f"Spec: {name}", f"an integer of at least {minimum}", size))
        if not self.objectives:
            raise ValueError(format_mismatch("Spec: objectives", "at least one name", self.objectives))
        for name, names in {"objectives": self.objectives, "metrics": self.metrics}.items():
            if isinstance(names, str) or len(set(names)) < len(names) or not all(isinstance(n, str) for n in names):
                raise ValueError(format_mismatch(f"Spec: {name}", "a tuple of distinct names, such as ('a',)", names))
        for name in ("input_counts", "choice_counts", "types"):
            if (length := len(getattr(self, name))) not in (0, self.agents):
                raise ValueError(f"Spec: {name} must have an entry for each of the {self.agents} agents; got {length}")
        if self.states and len(self.state_weights) != self.inputs:
            raise ValueError(
                f"Spec: with states, state_weights must have an entry for each of the {self.inputs} inputs; got "
                f"{len(self.state_weights)}"
            )
        self._check_entities()

    def _check_entities(self) -> None:
        if self.entities is None:
            return
        layouts = self.entities if isinstance(self.entities, tuple) else (self.entities,)
        has_valid_length = len(layouts) == self.agents or not isinstance(self.entities, tuple)
        if not has_valid_length or not all(isinstance(layout, EntityLayout) for layout in layouts):
            expected = f"an EntityLayout, or a tuple with one for each of the {self.agents} agents"
            raise ValueError(format_mismatch("Spec: entities", expected, self.entities))
        for layout in dict.fromkeys(layouts):
            layout.check_sizes(self.inputs, self.outputs)

    def split_by_layout(self) -> list["Spec"]:
        """Resolve `entities` for each agent.

        Returns:
            If there is a layout per agent, a spec per agent whose `entities` is that layout. Otherwise `[self]`.
        """
        if not isinstance(self.entities, tuple):
            return [self]
        specs = {layout: replace(self, entities=layout) for layout in dict.fromkeys(self.entities)}
        return [specs[layout] for layout in self.entities]

    @property
    def type_names(self) -> tuple[str, ...]:
        """The distinct `types`, in order of first occurrence."""
        return tuple(dict.fromkeys(self.types))

    @property
    def needs_resimulation(self) -> bool:
        """Whether removing an agent from the record would miss part of its effect."""
        return self.talks or not self.direct

    @property
    def actions(self) -> int:
        """The length of an action as the world's `step` receives it: 1 if `discrete`, and otherwise `outputs`."""
        return 1 if self.discrete else self.outputs
