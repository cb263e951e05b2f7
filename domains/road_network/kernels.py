"""The kernels of `RoadNetwork`.

With f the fraction of all vehicles on an edge, its travel time is t(f) = time + delay · f ^ power, and G = −Σ f · t(f).
Loads are counted in agents of average weight, so that they are exact if all agents have the same weight.
"""

from typing import Any, NamedTuple

from domains import lanes
from domains.contract import Presence, Record, Tick
from domains.lanes import Floats, Integers, LaneArray, Lanes, Mask, any_lane, kernel, lookup, spread, unsigned, where

#: The channels of an agent: the index of its node, and the index of its edge in the latest step.
NODE, EDGE = range(2)
#: In the channel `EDGE`: the agent did not move.
NO_EDGE = -1


class RoadState(NamedTuple):
    """The state of `RoadNetwork`."""

    bodies: LaneArray  # (agents, 2)
    loads: LaneArray  # (edges,) scratch: the loads of the recorded routes


class RoadWorld(NamedTuple):
    """The kernels of `RoadNetwork`."""

    step_count: int
    is_one_hot: bool
    action_count: int
    max_power: int
    # For each agent.
    origins: Integers
    destinations: Integers
    table_rows: Integers  # the row of its destination in `remaining_hops` and `fallback_edges`
    agent_weights: Floats  # its vehicles, relative to the mean over the agents
    # For each edge.
    targets: Floats
    times: Floats
    delays: Floats  # the additional travel time if every vehicle uses the edge once
    powers: Floats
    # The routing tables.
    choices: Floats  # (nodes * actions,) the edge that an action selects
    remaining_hops: Floats  # (destinations, nodes) the fewest edges to the destination
    fallback_edges: Floats  # (destinations, nodes) the first edge of such a route

    def reset(self, state: RoadState, tick: Tick) -> None:
        for agent in range(len(state.bodies)):
            state.bodies[agent, NODE], state.bodies[agent, EDGE] = self.origins[agent], NO_EDGE

    def observe(self, state: RoadState, tick: Tick, out: LaneArray) -> None:
        for agent in range(len(out)):
            node, inputs = state.bodies[agent, NODE], out[agent]
            if self.is_one_hot:
                for index in range(len(inputs)):
                    inputs[index] = where(node == index, 1.0, 0.0)
            else:
                inputs[0] = node

    def step(self, state: RoadState, tick: Tick, actions: LaneArray) -> Mask:
        travelling_count, steps_left = spread(0.0), self.step_count - tick.step - 1
        for agent in range(len(actions)):
            node, row, edge = state.bodies[agent, NODE], self.table_rows[agent], spread(NO_EDGE)
            is_travelling = node != self.destinations[agent]
            if any_lane(is_travelling):
                edge = lookup(self.choices, node * self.action_count + actions[agent, 0])
                target = lookup(self.targets, edge)
                needs_fallback = is_travelling & ~(lookup(self.remaining_hops[row], target) <= steps_left)
                if any_lane(needs_fallback):
                    edge = where(needs_fallback, lookup(self.fallback_edges[row], node), edge)
                    target = lookup(self.targets, edge)
                node, edge = where(is_travelling, target, node), where(is_travelling, edge, NO_EDGE)
                travelling_count += where(node != self.destinations[agent], 1.0, 0.0)
            state.bodies[agent, NODE], state.bodies[agent, EDGE] = node, edge
        return travelling_count == 0.0

    @kernel(inline=True)
    def get_edge(self, record: Record, row: int, agent: int) -> tuple[Lanes, Mask]:
        """Return the edge that `agent` took to reach `row`, and whether it took one."""
        edge = record.path[row, agent, EDGE]
        return edge, (edge != NO_EDGE) & (record.steps >= row)

    @kernel(inline=True)
    def compute_travel_time(self, time: Lanes, delay: Lanes, power: Lanes, load: Lanes) -> Lanes:
        """Return the travel time of an edge with these parameters."""
        fraction, term = load / len(self.origins), spread(delay)
        for exponent in range(self.max_power):
            term = where(spread(power) > exponent, term * fraction, term)
        return time + term

    @kernel(inline=True)
    def _compute_cost_change(self, edge: Lanes, load: Lanes, load_change: Lanes) -> Lanes:
        """Return the change in an edge's f · t(f), without subtracting two nearly equal values.

        With a and b the two fractions, b^(p+1) − a^(p+1) = (b − a) · Σ aⁱ b^(p−i), over i from 0 to p.
        """
        agent_count, power = len(self.origins), lookup(self.powers, edge) if self.max_power > 1 else spread(1.0)
        old, new, old_power, series = load / agent_count, (load + load_change) / agent_count, spread(1.0), spread(1.0)
        for exponent in range(self.max_power):
            old_power *= old
            series = where(power > exponent, series * new + old_power, series)
        return load_change / agent_count * (lookup(self.times, edge) + lookup(self.delays, edge) * series)

    @kernel(inline=False)
    def write_loads(self, record: Record, presence: Presence) -> None:
        """Write `record.state.loads`."""
        lanes.fill(record.state.loads, 0.0)
        for row in range(1, len(record.path)):
            for agent in range(len(self.origins)):
                edge, has_moved = self.get_edge(record, row, agent)
                if any_lane(has_moved):
                    weight = presence.at(row, agent) * self.agent_weights[agent]
                    lanes.scatter_add(record.state.loads, edge, weight, has_moved)

    def score(self, record: Record, presence: Presence, out: LaneArray) -> None:
        self.write_loads(record, presence)
        total = spread(0.0)
        for edge in range(len(self.times)):
            load = record.state.loads[edge]
            total -= load * self.compute_travel_time(self.times[edge], self.delays[edge], self.powers[edge], load)
        out[0] = total / len(self.origins)

    def marginals(self, record: Record, presence: Presence, out: LaneArray, changes: LaneArray) -> None:
        """Write the score and its changes. A repeated edge starts from the load that the earlier uses have left."""
        self.score(record, presence, out)
        lanes.fill(changes, 0.0)
        for agent in range(len(self.origins)):
            route = record.path[:, agent, EDGE]
            for row in range(1, len(route)):
                edge, has_moved = self.get_edge(record, row, agent)
                if not any_lane(has_moved):
                    continue
                earlier_uses, load = spread(0.0), lookup(record.state.loads, edge)
                for earlier_row in range(1, row):
                    earlier_uses += where(route[unsigned(earlier_row)] == edge, 1.0, 0.0)
                for clone_count in range(len(changes)):
                    load_change = self.agent_weights[agent] * (clone_count or -1)  # index 0 is the agent's removal
                    cost_change = self._compute_cost_change(
                        edge, load + earlier_uses * load_change, spread(load_change)
                    )
                    changes[clone_count, 0, agent] -= where(has_moved, cost_change, 0.0)


class TravelTimeProbe(NamedTuple):
    """Writes each agent's own travel time, under the loads of the whole team."""

    counts: LaneArray  # (1, agents) scratch

    def measure(self, world: Any, record: Record, out: LaneArray) -> None:
        lanes.fill(self.counts, 1.0)
        world.write_loads(record, Presence(self.counts, 1))
        for agent in range(len(out)):
            total = spread(0.0)
            for row in range(1, len(record.path)):
                edge, has_moved = world.get_edge(record, row, agent)
                time, delay, power = lookup(world.times, edge), lookup(world.delays, edge), lookup(world.powers, edge)
                load = lookup(record.state.loads, edge)
                total += where(has_moved, world.compute_travel_time(time, delay, power, load), 0.0)
            out[agent, 0] = total
