"""The settings of `RoadNetwork`."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from domains import lanes
from domains.contract import Domain
from domains.lanes import Floats, Integers
from domains.road_network import tables
from domains.road_network.graph import Doubles, Graph
from domains.road_network.kernels import EDGE, NO_EDGE, RoadState, RoadWorld, TravelTimeProbe
from domains.scene import Scene
from domains.settings import Count, InvalidSettingError, NonNegative, Number, Positive, suggest_choice
from domains.spec import Spec
from domains.validation import format_mismatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: (source, target, time, slope, power).
Edge = tuple[str, str, NonNegative, NonNegative, Annotated[Count, Field(le=tables.MAX_POWER)]]
#: With 4,000 vehicles, the mean travel time is 80 at the equilibrium, and 64.6875 at the optimum.
BRAESS_EDGES = (
    ("start", "A", 0.0, 0.01, 1),
    ("start", "B", 45.0, 0.0, 1),
    ("A", "end", 45.0, 0.0, 1),
    ("B", "end", 0.0, 0.01, 1),
    ("A", "B", 0.0, 0.0, 1),
)
#: The routing tables hold indices as float32, and at most this many.
_MAX_TABLE_SIZE = 2**24
#: The largest delay of an edge that all vehicles use. It leaves room in float32 for loops and clones.
_MAX_DELAY = 1e15
_DEFAULT_AGENT_COUNT = 32
_READERS = {"edges": tables.read_edges, "trips": tables.read_trips, "positions": tables.read_positions}


class _Trips(NamedTuple):
    """The trips as arrays, each of shape (trips,)."""

    origins: Integers
    destinations: Integers
    vehicles: Doubles
    table_rows: Integers  # the index of the destination among the distinct ones


class RoadNetwork(Domain):
    """Route choice under congestion. G is the negated mean travel time of all vehicles.

    Each agent routes a share of one trip's vehicles. In each step it observes its node and selects an outgoing edge.
    An edge's load is the number of vehicles that use it during the episode, and its travel time is
    `time + slope * load ** power`. A choice after which the destination could not be reached within `steps` is
    replaced by an edge of a route with the fewest edges, so every agent arrives.

    The default is Braess's network: G is −64.6875 at the system optimum, and −80 at the selfish equilibrium.

    Raises:
        ValueError: If a table cannot be read, a trip has no route, or there are fewer agents than trips.

    Example:
        >>> import ccea
        >>> from domains import ConstantAction, RoadNetwork
        >>> roads = RoadNetwork([("home", "work", 10, 0.5), ("home", "work", 30, 0)], trips=[("home", "work", 20)])
        >>> ccea.rollout(roads, ConstantAction(0)).score
        -20.0
    """

    positional: ClassVar = ("edges", "trips")
    #: The directed edges: rows of (source, target, time, slope) with an optional integer power, a table with such
    #: columns, or a NetworkX graph with such edge attributes. A `capacity` in place of the slope selects the BPR
    #: function. The names of nodes are converted to text.
    edges: Annotated[tuple[Edge, ...], Field(min_length=1, max_length=100_000)] = BRAESS_EDGES
    #: Rows of (origin, destination, vehicles), a table with such columns, or a dict of vehicles by pair of nodes.
    trips: Annotated[tuple[tuple[str, str, Positive], ...], Field(min_length=1, max_length=10_000)] = (
        ("start", "end", 4000.0),
    )
    #: The number of agents. Each trip gets one, and the rest are divided in proportion to the vehicles. `None` is 32,
    #: or one per trip if there are more trips.
    agents: Annotated[Count, Field(le=10_000)] | None = None
    #: The maximum number of edges in a route. `None` is twice the largest edge count of any trip's fastest route on
    #: empty roads, and at most the number of nodes minus 1.
    steps: Count | None = None
    #: Whether each of `edges` also has a reverse edge, with its own load.
    bidirectional: bool = False
    #: How an agent observes its node: with one input per node, or as one index, which suits only tables.
    observation: Literal["one_hot", "index"] = "one_hot"
    #: Where nodes are drawn: rows of (node, x, y), a table, or a dict of (x, y) by node. The default is the nodes'
    #: attributes `pos`, or `x` and `y`, in a NetworkX graph, and otherwise columns by the hops to a destination.
    positions: tuple[tuple[str, Number, Number], ...] = ()

    def __init__(self, /, *values: Any, **settings: Any) -> None:
        edges = values[0] if values else settings.get("edges")
        if tables.is_graph(edges) and (graph_positions := tables.get_graph_positions(edges)):
            settings.setdefault("positions", graph_positions)

        def read_table(name: str, value: Any) -> Any:
            try:
                return _READERS[name](value) if name in _READERS else value
            except (ValueError, TypeError) as error:
                raise InvalidSettingError(f"{type(self).__name__}: {name} {error}") from None

        super().__init__(
            *map(read_table, self.positional, values),
            *values[len(self.positional) :],
            **{name: read_table(name, value) for name, value in settings.items()},
        )

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        graph = self.graph
        for index, (origin, destination, _) in enumerate(self.trips):
            for node in (origin, destination):
                if node not in graph.nodes:
                    advice = suggest_choice(node, graph.nodes)[:200]
                    raise ValueError(f"trips must name nodes of edges; got {node!r} in trip {index}; {advice}")
            if origin == destination:
                raise ValueError(f"trips must have distinct ends; got {origin!r} twice in trip {index}")
        if self.agents is not None and self.agents < len(self.trips):
            raise ValueError(format_mismatch("agents", f"at least {len(self.trips)}, one per trip", self.agents))
        if self.positions and (missing := graph.nodes.keys() - {node for node, *_ in self.positions}):
            raise ValueError(f"positions must have a row for every node; got none for {min(missing)!r}")
        trips = self._trips
        column_count = max(np.bincount(graph.sources).max(), trips.table_rows.max() + 1)
        if (table_size := int(len(graph.nodes) * column_count)) > _MAX_TABLE_SIZE:
            name = "nodes times the larger of the out-degree and the number of destinations"
            raise ValueError(format_mismatch(name, f"at most {_MAX_TABLE_SIZE:,}", table_size))
        if (delay := self._compute_delays().max()) > _MAX_DELAY:
            name = "slope * vehicles ** power, over all trips' vehicles,"
            raise ValueError(format_mismatch(name, f"at most {_MAX_DELAY:g}", float(delay)))
        hops = self._hops[trips.table_rows, trips.origins]
        origin, destination, _ = self.trips[hops.argmax()]
        if np.isinf(hops.max()):
            raise ValueError(
                f"edges must contain a route from {origin!r} to {destination!r}; got none. Edges are one-way unless "
                f"bidirectional=True"
            )
        if self.steps is not None and self.steps < hops.max():
            expected = f"at least {hops.max():.0f}, the fewest edges from {origin!r} to {destination!r}"
            raise ValueError(format_mismatch("steps", expected, self.steps))
        return self

    @cached_property
    def graph(self) -> Graph:
        """The nodes and edges as arrays. If `bidirectional`, the reverse edges follow those of `edges`."""
        reverse_edges = [(target, source, *rest) for source, target, *rest in self.edges if self.bidirectional]
        return Graph.from_edges([*self.edges, *reverse_edges])

    @cached_property
    def _trips(self) -> _Trips:
        origins, destinations = np.array([[self.graph.nodes[node] for node in trip[:2]] for trip in self.trips]).T
        vehicles = np.array([trip[2] for trip in self.trips])
        return _Trips(origins, destinations, vehicles, np.unique(destinations, return_inverse=True)[1])

    @cached_property
    def _hops(self) -> Doubles:
        """The fewest edges from each node to each distinct destination: (destinations, nodes)."""
        return self.graph.count_hops(np.unique(self._trips.destinations))

    @cached_property
    def agent_trips(self) -> Integers:
        """The index of each agent's trip. The agents of a trip share its vehicles equally."""
        vehicles = self._trips.vehicles
        counts = np.ones(len(vehicles), np.int64)
        for _ in range((self.agents or _DEFAULT_AGENT_COUNT) - len(vehicles)):
            counts[(vehicles / counts).argmax()] += 1
        return np.repeat(np.arange(len(vehicles)), counts)

    def _compute_agent_vehicles(self) -> Doubles:
        return (self._trips.vehicles / np.bincount(self.agent_trips))[self.agent_trips]

    def _compute_delays(self) -> Doubles:
        return self.graph.slopes * self._trips.vehicles.sum() ** self.graph.powers

    @cached_property
    def _step_count(self) -> int:
        if self.steps is not None:
            return self.steps
        edge_count = self.graph.count_fastest_route_edges(self._trips.origins, self._trips.destinations)
        return min(2 * edge_count, len(self.graph.nodes) - 1)

    @property
    def spec(self) -> Spec:
        node_count, is_one_hot = len(self.graph.nodes), self.observation == "one_hot"
        return Spec(
            agents=len(self.agent_trips),
            steps=self._step_count,
            inputs=node_count if is_one_hot else 1,
            outputs=int(np.bincount(self.graph.sources).max()),
            discrete=True,
            observation_encoding="one-hot road node" if is_one_hot else "index of the road node",
            input_ranges=() if is_one_hot else ((0, node_count - 1),),
            states=node_count,
            state_weights=tuple(range(node_count)) if is_one_hot else (1,),
            scores_positions=False,
        )

    def world(self, seed: int) -> RoadWorld:
        graph, trips, agent_trips, vehicles = self.graph, self._trips, self.agent_trips, self._compute_agent_vehicles()
        choices = graph.list_choices()
        float_arrays = {
            "agent_weights": vehicles / vehicles.mean(),
            "targets": graph.targets,
            "times": graph.times,
            "delays": self._compute_delays(),
            "powers": graph.powers,
            "choices": choices.ravel(),
            "remaining_hops": self._hops,
            "fallback_edges": graph.find_fallback_edges(self._hops),
        }
        return RoadWorld(
            step_count=self._step_count,
            is_one_hot=self.observation == "one_hot",
            action_count=choices.shape[1],
            max_power=int(graph.powers.max()),
            origins=trips.origins[agent_trips],
            destinations=trips.destinations[agent_trips],
            table_rows=trips.table_rows[agent_trips],
            **{name: np.ascontiguousarray(array, np.float32) for name, array in float_arrays.items()},
        )

    def state(self) -> RoadState:
        return RoadState(lanes.zeros(len(self.agent_trips), 2), lanes.zeros(len(self.graph.sources)))

    def compute_loads(self, path: ArrayLike) -> Doubles:
        """Count the vehicles on each edge.

        Args:
            path: An episode's record, `episode.scene.path`, of shape (1 + steps, agents, 2). The two channels are the
                indices of an agent's node and of the edge by which it arrived there, or -1.

        Returns:
            The load of each edge of `graph`.
        """
        edges = np.asarray(path)[..., EDGE].astype(int)
        vehicles = np.broadcast_to(self._compute_agent_vehicles(), edges.shape)
        return np.bincount(edges[edges != NO_EDGE], vehicles[edges != NO_EDGE], len(self.graph.sources)).astype(float)

    @staticmethod
    def compute_selfish_fitness(batch: Any) -> Floats:
        """Compute each agent's own travel time in the actual traffic, negated. Pass it as a shaping method.

        `Local()` differs: it scores each agent on roads without any other agent.

        Args:
            batch: A `fitness_shaping.Batch` of a `RoadNetwork`.

        Returns:
            An array of (rows, agents).

        Raises:
            ValueError: If the batch is of another domain.
        """
        if not isinstance(batch.domain, RoadNetwork):
            raise ValueError(f"compute_selfish_fitness needs a RoadNetwork; got {type(batch.domain).__name__}")
        return -batch.measure(TravelTimeProbe(batch.scratch("road presence", 1, batch.agents)), batch.agents)

    def __repr_args__(self) -> Any:
        # Labels and error messages contain the repr, and a network may have thousands of rows.
        for name, value in super().__repr_args__():
            yield name, _RowSummary(value) if name in _READERS and len(value) > 2 else value

    def draw(self, axes: "Axes", scene: Scene) -> None:
        from domains.road_network.drawing import compute_layered_positions, draw_network

        if self.positions:
            points = {node: point for node, *point in self.positions}
            positions = np.array([points[node] for node in self.graph.nodes])
        else:
            positions = compute_layered_positions(self._hops[0])
        trips = self._trips
        loads = self.compute_loads(scene.path)
        draw_network(axes, self.graph, positions, loads, trips.vehicles.sum(), trips.origins, trips.destinations)


class _RowSummary(NamedTuple):
    """A placeholder for a table in a repr, with a digest that distinguishes different tables."""

    rows: tables.Rows

    def __repr__(self) -> str:
        return f"<{len(self.rows)} rows, {lanes.compute_fingerprint(repr(self.rows)).digest[:6]}>"
