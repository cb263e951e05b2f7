"""`RoadNetwork` against a float64 reference, on Braess's network, and with tables and graphs as input."""

import csv
import io
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ccea
from domains import Beach, ConstantAction, RandomActions, RoadNetwork, check_domain
from domains.engine import probes
from domains.engine.simulation import Simulator
from domains.engine.streams import EpisodeKeyStream, Purpose
from domains.settings import rebuild_value
from fitness_shaping import D

SELFISH = RoadNetwork.compute_selfish_fitness


def make_random_network(seed):
    """Return a ring with random chords, loops, parallel edges and a dead end, and three trips of unequal demand."""
    rng = np.random.default_rng(seed)
    pairs = [(node, (node + 1) % 7) for node in range(7)] + rng.integers(7, size=(9, 2)).tolist() + [(2, "dead end")]
    edges = [(*pair, rng.integers(4), rng.uniform(0, 0.1), rng.integers(1, 5)) for pair in pairs]
    trips = [(origin, (origin + rng.integers(1, 7)) % 7, rng.uniform(1, 9)) for origin in (0, 2, 5)]
    return RoadNetwork(edges, trips, agents=7, steps=9)


def simulate_reference(domain, actions):
    """Return each agent's route as indices of edges, if it always takes `actions[agent]`."""
    graph, routes = nx.DiGraph([edge[:2] for edge in domain.edges]), []
    for trip, action in zip(domain.agent_trips, actions, strict=True):
        node, destination, _ = domain.trips[trip]
        hops = nx.shortest_path_length(graph, target=destination)
        routes.append(route := [])
        while node != destination:
            outgoing = {i: (hops.get(e[1], np.inf), e[2]) for i, e in enumerate(domain.edges) if e[0] == node}
            edge = list(outgoing)[action % len(outgoing)]
            route.append(
                edge if len(route) + 1 + outgoing[edge][0] <= domain.steps else min(outgoing, key=outgoing.get)
            )
            node = domain.edges[route[-1]][1]
    return routes


def score_reference(domain, routes, counts):
    """Return G and each agent's travel time."""
    trips, loads = domain.agent_trips.tolist(), Counter()
    vehicles = [count * domain.trips[trip][2] / trips.count(trip) for trip, count in zip(trips, counts, strict=True)]
    for route, vehicle_count in zip(routes, vehicles, strict=True):
        for edge in route:
            loads[edge] += vehicle_count
    edge_times = [time + slope * loads[i] ** power for i, (_, _, time, slope, power) in enumerate(domain.edges)]
    travel_times = np.array([sum(edge_times[edge] for edge in route) for route in routes])
    return -travel_times @ vehicles / sum(trip[2] for trip in domain.trips), travel_times


def get_routes(path):
    return [[int(edge) for edge in edges if edge >= 0] for edges in path[..., 1].T]


@pytest.mark.parametrize("seed", range(8))
def test_routes_match_the_reference(seed):
    domain = make_random_network(seed)
    for action in range(domain.spec.outputs):
        path = ccea.rollout(domain, ConstantAction(action)).scene.path
        assert get_routes(path) == simulate_reference(domain, [action] * 7)


@pytest.mark.parametrize("seed", range(8))
def test_scores_and_marginals_match_the_reference(seed):
    domain, keys = make_random_network(seed), EpisodeKeyStream(seed, Purpose.TRAINING).generate_keys(19)
    simulator = Simulator(domain, domain.world(0), len(keys))
    simulator.run(RandomActions().policy(domain), len(keys), keys)
    scores, changes = probes.compute_marginals(simulator, clones=2)
    for rollout, step_count in enumerate(simulator.get_step_counts()):
        routes = get_routes(simulator.get_paths(np.array(rollout), 1 + step_count))
        score = score_reference(domain, routes, np.ones(7))[0]
        expected = [[score_reference(domain, routes, 1 + n * row)[0] - score for row in np.eye(7)] for n in (-1, 1, 2)]
        assert scores[0, rollout] == pytest.approx(score, rel=1e-5)
        np.testing.assert_allclose(changes[:, 0, :, rollout], expected, rtol=2e-5)


@pytest.mark.parametrize("seed", range(4))
def test_selfish_fitness_is_the_negated_own_travel_time(seed):
    domain = make_random_network(seed)
    episode = ccea.rollout(domain, RandomActions())
    expected = score_reference(domain, get_routes(episode.scene.path), np.ones(7))[1]
    np.testing.assert_allclose(ccea.credit(domain, SELFISH, episode), -expected, rtol=1e-5)


def test_selfish_fitness_refuses_other_domains():
    with pytest.raises(ValueError, match="needs a RoadNetwork; got Beach"):
        ccea.credit(Beach(agents=1), SELFISH, [[(0, 0)]])


def test_contract_is_satisfied():
    check_domain(make_random_network(0))
    check_domain(make_random_network(1).replace(observation="index"))


def test_braess_optimum_and_equilibrium_have_the_known_values():
    domain, upper, lower, shortcut = RoadNetwork(), [0, 2], [1, 3], [0, 4, 3]
    scores = {
        (a, b): score_reference(domain, [upper] * a + [lower] * b + [shortcut] * (32 - a - b), np.ones(32))[0]
        for a in range(33)
        for b in range(33 - a)
    }
    assert max(scores.values()) == scores[14, 14] == -64.6875
    assert scores[0, 0] == -80


def test_difference_credit_finds_the_optimum_and_selfish_credit_the_equilibrium():
    learner = ccea.QLearning(generations=1000)
    assert learner.run(RoadNetwork(), D()).last_score == pytest.approx(-64.6875, rel=0.02)
    assert learner.run(RoadNetwork(), SELFISH).last_score == pytest.approx(-80, rel=0.02)


EDGES, TRIPS = [("1", "2", 6, 0.5), ("2", "3", 4, 0.25)], [("1", "3", 10)]


@pytest.mark.parametrize(
    "edges",
    [
        pd.read_csv(io.StringIO("\ufeffFrom , To ,Slope,Time (min)\n1,2,0.5,6\n,,,\n2,3,0.25,4\n")),
        pd.read_csv(io.StringIO(",name,source,target,time,slope\n0,x,1,2,6,0.5\n1,y,2,3,4,0.25\n")),
        pd.read_csv(io.StringIO("1,2,6,0.5\n2,3,4,0.25\n"), header=None),
        pd.DataFrame(EDGES, columns=["u", "v", "travel_time", "slope"]).set_index(["u", "v"]),
        pd.DataFrame(EDGES, columns=["u", "v", "weight", "slope"]).to_records(index=False),
        list(csv.DictReader(io.StringIO("from,to,time,slope\n1,2,6,0.5\n2,3,4,0.25\n"))),
        np.array(EDGES, float),
        nx.DiGraph([(1, 2, {"time": 6, "slope": 0.5}), (2, 3, {"time": 4, "slope": 0.25, "name": "x"})]),
    ],
    ids=["spreadsheet", "saved index", "no header", "multi-index", "records", "csv module", "array", "graph"],
)
def test_tables_give_the_same_network(edges):
    assert RoadNetwork(edges, {(1, 3): 10, (1, 1): 0}) == RoadNetwork(EDGES, TRIPS)


def test_capacity_selects_the_bpr_function():
    columns = ["init_node", "term_node", "capacity", "length", "free_flow_time", "b", "power"]
    trips = pd.DataFrame({"Demand": [200], "Origin": [1], "Destination": [2]})
    domain = RoadNetwork(pd.DataFrame([(1, 2, 100, 99, 6, 0.5, 3)], columns=columns), trips)
    assert ccea.rollout(domain, ConstantAction(0)).score == pytest.approx(-6 * (1 + 0.5 * 2**3))


def test_undirected_graph_has_both_directions_and_its_positions():
    graph = nx.grid_2d_graph(2, 1)
    nx.set_edge_attributes(graph, 2, "time")
    nx.set_edge_attributes(graph, 1, "slope")
    nx.set_node_attributes(graph, {node: node for node in graph}, "pos")
    domain = RoadNetwork(graph, [((1, 0), (0, 0), 3)])
    one_way = RoadNetwork([("(0, 0)", "(1, 0)", 2, 1)], domain.trips, bidirectional=True)
    assert domain.positions == (("(0, 0)", 0, 0), ("(1, 0)", 1, 0))
    assert ccea.rollout(domain, RandomActions()).score == ccea.rollout(one_way, RandomActions()).score == -5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": "roads.csv"}, "edges must be a list of rows, or a table"),
        ({"edges": [(1, 3)]}, r"rows of \(source, target, time, slope\)"),
        ({"edges": nx.path_graph(4)}, "must have a column for time"),
        ({"edges": [{"from": 1, "to": 3, "time": 1}]}, "either a slope or a capacity; got neither"),
        ({"edges": [{"from": 1, "to": 3, "time": "1,5", "slope": 1}]}, "number in row 0 of column 'time'"),
        ({"edges": [{"from": 1, "to": 3, "time": 1, "capacity": 0}]}, "positive capacity"),
        ({"edges": [*EDGES, ("Total", "", 10, 0.75)]}, "totals in row 2"),
        ({"edges": [(1, np.nan, 1, 1)]}, "node in row 0 of column 'target'"),
        ({"edges": [(1, 3, -1, 1)]}, "at least 0 in row 0 of column 'time'"),
        ({"edges": [(1, 3, 1, 1, 1.5)]}, "integer power"),
        ({"edges": [(1, 3, 1, 1e9, 6)], "trips": [(1, 3, 1e3)]}, r"at most 1e\+15"),
        ({"trips": [(3, 1, 5)]}, "route from '3' to '1'.*bidirectional"),
        ({"trips": [(1, 33, 5)]}, "got '33' in trip 0; did you mean '3'"),
        ({"trips": [(1, 1, 5)]}, "distinct ends"),
        ({"trips": TRIPS * 2, "agents": 1}, "agents must be at least 2"),
        ({"steps": 1}, "steps must be at least 2"),
        ({"positions": {1: (0, 0)}}, "none for '2'"),
    ],
)
def test_invalid_network_is_refused_with_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        RoadNetwork(**{"edges": EDGES, "trips": TRIPS} | settings)


def test_default_steps_allow_the_fastest_route():
    chain = [(node, node + 1, 0, 0) for node in range(6)]
    assert RoadNetwork([(0, 6, 100, 0), *chain], [(0, 6, 1)]).spec.steps == 6


def test_settings_are_rebuilt_from_their_description():
    domain = make_random_network(0)
    assert rebuild_value(domain.describe()) == domain
    assert repr(domain) != repr(make_random_network(1))
    assert len(repr(domain)) < 100


def test_plot_shows_the_loads():
    texts = [text.get_text() for text in ccea.rollout(RoadNetwork(), ConstantAction(0)).plot().axes[0].texts]
    assert [text for text in texts if text] == ["start", "A", "B", "end", "4000", "0", "4000", "0", "0"]
