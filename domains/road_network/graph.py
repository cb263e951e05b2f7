"""The graph of a road network as arrays, and its routing tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from domains.lanes import Integers

Doubles = NDArray[np.float64]


class Graph(NamedTuple):
    """A directed multigraph. The travel time of an edge is `times + slopes * load ** powers`."""

    #: The index of each node, by its name, in order of first occurrence.
    nodes: dict[str, int]
    sources: Integers  # (edges,)
    targets: Integers  # (edges,)
    times: Doubles  # (edges,)
    slopes: Doubles  # (edges,)
    powers: Integers  # (edges,)

    @classmethod
    def from_edges(cls, edges: Sequence[tuple[Any, ...]]) -> "Graph":
        """Build the graph from rows of (source, target, time, slope, power)."""
        names = dict.fromkeys(name for edge in edges for name in edge[:2])
        nodes = {name: index for index, name in enumerate(names)}
        rows = [(nodes[source], nodes[target], *parameters) for source, target, *parameters in edges]
        return cls(nodes, *map(np.array, zip(*rows, strict=True)))

    def list_choices(self) -> Integers:
        """Return the edge that each action selects at each node, or -1 at a dead end: (nodes, largest out-degree).

        A node with fewer edges repeats them cyclically.
        """
        degrees = np.bincount(self.sources, minlength=len(self.nodes))
        offsets = (np.cumsum(degrees) - degrees)[:, None] + np.arange(degrees.max()) % np.maximum(degrees, 1)[:, None]
        return np.where(degrees[:, None] > 0, np.argsort(self.sources, kind="stable").take(offsets, mode="clip"), -1)

    def compute_distances(self, destinations: Integers, weights: Doubles) -> tuple[Doubles, Integers]:
        """Return each node's distance to each destination, and the next node on that path: (destinations, nodes)."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        node_count, order = len(self.nodes), np.argsort(weights, kind="stable")
        # A sparse matrix would add the weights of parallel edges, so keep only the lightest.
        edges = order[np.unique((self.targets * node_count + self.sources)[order], return_index=True)[1]]
        indices = self.targets[edges].astype(np.int32), self.sources[edges].astype(np.int32)
        reversed_graph = csr_array((weights[edges], indices), shape=(node_count, node_count))
        return dijkstra(reversed_graph, indices=destinations, return_predecessors=True)

    def count_hops(self, destinations: Integers) -> Doubles:
        """Return the fewest edges from each node to each destination, or infinity: (destinations, nodes)."""
        return self.compute_distances(destinations, np.ones(len(self.sources)))[0]

    def find_fallback_edges(self, hops: Doubles) -> Integers:
        """Return, for each row of `hops` and each node, the fastest empty edge among those to the fewest hops."""
        fallback_edges = np.full(hops.shape, -1)
        for fallback_row, hop_row in zip(fallback_edges, hops, strict=True):
            order = np.lexsort((self.times, hop_row[self.targets], self.sources))
            nodes, first_indices = np.unique(self.sources[order], return_index=True)
            fallback_row[nodes] = order[first_indices]
        return fallback_edges

    def count_fastest_route_edges(self, origins: Integers, destinations: Integers) -> int:
        """Return the largest number of edges in a trip's fastest route on empty roads. All trips must be possible."""
        distinct_destinations, rows = np.unique(destinations, return_inverse=True)
        next_nodes = self.compute_distances(distinct_destinations, self.times)[1]
        nodes, edge_count = origins, 0
        while (nodes != destinations).any():
            nodes, edge_count = np.where(nodes == destinations, nodes, next_nodes[rows, nodes]), edge_count + 1
        return edge_count
