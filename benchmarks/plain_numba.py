"""Scalar numba kernels for comparison: one team at a time, with branches and without lanes."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[np.float64]


@njit(cache=True)
def compute_action(genome: Array, observation: Array, hidden: int) -> tuple[float, float]:
    input_count = len(observation)
    output_offset = hidden * (input_count + 1)
    action_x, action_y = genome[output_offset], genome[output_offset + hidden + 1]
    for neuron in range(hidden):
        total = genome[neuron * (input_count + 1)]
        for k in range(input_count):
            total += genome[neuron * (input_count + 1) + 1 + k] * observation[k]
        value = math.tanh(total)
        action_x, action_y = (
            action_x + genome[output_offset + 1 + neuron] * value,
            action_y + genome[output_offset + hidden + 2 + neuron] * value,
        )
    return math.tanh(action_x), math.tanh(action_y)


@njit(cache=True)
def normalize(x: float, y: float) -> tuple[float, float]:
    size = math.sqrt(x * x + y * y)
    return (x / size, y / size) if size > 0 else (0.0, 0.0)


@njit(cache=True)
def add_sector_density(observation: Array, dx: float, dy: float, cosine: float, sine: float, scale: float) -> None:
    x, y = dx * cosine + dy * sine, dy * cosine - dx * sine
    observation[(1 if x < 0 else 0) if y >= 0 else (2 if x < 0 else 3)] += 1 / max((x * x + y * y) / scale**2, 1.0)


@njit(cache=True)
def write_sector_densities(
    observation: Array, position: Array, sources: Array, values: Array, excluded_index: int
) -> None:
    observation[:] = 0
    for source in range(len(sources)):
        if source != excluded_index:
            x, y = sources[source, 0] - position[0], sources[source, 1] - position[1]
            observation[(1 if x < 0 else 0) if y >= 0 else (2 if x < 0 else 3)] += values[source] / max(
                x * x + y * y, 1.0
            )


@njit(cache=True)
def simulate_leader_follower(
    genomes: Array, start: Array, pois: Array, sides: tuple[float, float], steps: int, hidden: int
) -> Array:
    """Return the path, of shape (steps + 1, bodies, 4). The channels are x, y, heading and speed."""
    path, observation = np.empty((steps + 1, len(start), 4)), np.empty(8)
    path[0] = start
    for step in range(steps):
        bodies = path[step]
        for i in range(len(bodies)):
            x, y, heading, speed = bodies[i, 0], bodies[i, 1], bodies[i, 2], bodies[i, 3]
            cosine, sine = math.cos(heading), math.sin(heading)
            if i < len(genomes):
                observation[:] = 0
                for j in range(len(pois)):
                    add_sector_density(observation[:4], pois[j, 0] - x, pois[j, 1] - y, cosine, sine, 10.0)
                for j in range(len(bodies)):
                    if j != i:
                        add_sector_density(observation[4:], bodies[j, 0] - x, bodies[j, 1] - y, cosine, sine, 3.0)
                turn, target_speed = compute_action(genomes[i], observation, hidden)
                turn, target_speed = turn * math.pi / 10, target_speed * 10
            else:
                ux, uy = 2.0 * (x < 2) - 2.0 * (x > sides[0] - 2), 2.0 * (y < 2) - 2.0 * (y > sides[1] - 2)
                for j in range(len(bodies)):
                    dx, dy = bodies[j, 0] - x, bodies[j, 1] - y
                    squared_distance = dx * dx + dy * dy
                    if squared_distance >= 25 or j == i:
                        continue
                    if squared_distance < 4:
                        dx, dy = normalize(dx, dy)
                        ux, uy = ux - 2 * dx, uy - 2 * dy
                    elif squared_distance < 9:
                        ux, uy = ux + bodies[j, 3] * math.cos(bodies[j, 2]), uy + bodies[j, 3] * math.sin(bodies[j, 2])
                    else:
                        ux, uy = ux + dx, uy + dy
                turn = math.atan2(uy * cosine - ux * sine, ux * cosine + uy * sine) if ux or uy else 0.0
                target_speed = math.sqrt(ux * ux + uy * uy) if abs(turn) <= math.pi / 2 else 0.0
            heading += min(max(turn, -math.pi / 10), math.pi / 10)
            speed += min(max(min(max(target_speed, 0), 10) - speed, -1), 1)
            path[step + 1, i, 0] = min(max(x + 0.2 * speed * math.cos(heading), 0), sides[0])
            path[step + 1, i, 1] = min(max(y + 0.2 * speed * math.sin(heading), 0), sides[1])
            path[step + 1, i, 2], path[step + 1, i, 3] = heading, speed
    return path


@njit(cache=True)
def find_extreme_offset(positions: Array, x: float, y: float, sign: float, excluded_index: int) -> tuple[float, float]:
    """Return the offset from (x, y) to the farthest of `positions`, or to the nearest if `sign` is -1."""
    best, best_x, best_y = -np.inf, 0.0, 0.0
    for j in range(len(positions)):
        dx, dy = positions[j, 0] - x, positions[j, 1] - y
        if j != excluded_index and sign * (dx * dx + dy * dy) > best:
            best, best_x, best_y = sign * (dx * dx + dy * dy), dx, dy
    return best_x, best_y


@njit(cache=True)
def simulate_shepherding(genomes: Array, start: Array, steps: int, hidden: int) -> Array:
    dogs = len(genomes)
    path = np.empty((steps + 1, len(start), 2))
    observation = np.empty(11)
    headings, path[0] = np.zeros((len(start), 2)), start
    for step in range(steps):
        bodies, sheep = path[step], path[step, dogs:]
        cx, cy = sheep[:, 0].mean(), sheep[:, 1].mean()
        farthest_offset = find_extreme_offset(sheep, cx, cy, 1.0, -1)
        if math.hypot(cx, cy) <= 10 and math.hypot(*farthest_offset) <= 2 * len(sheep) ** (2 / 3):
            return path[: step + 1]
        for i in range(len(bodies)):
            x, y = bodies[i, 0], bodies[i, 1]
            if i < dogs:
                cosine, sine = normalize(cx - x, cy - y)
                vectors = (
                    (cx - x, cy - y),
                    (-cx, -cy),
                    farthest_offset,
                    find_extreme_offset(sheep, x, y, -1.0, -1),
                    find_extreme_offset(bodies[:dogs], x, y, -1.0, i),
                )
                for k, (dx, dy) in enumerate(vectors):
                    scale = 1 / (math.sqrt(dx * dx + dy * dy) + 20)
                    observation[2 * k], observation[2 * k + 1] = (
                        (dx * cosine + dy * sine) * scale,
                        (dy * cosine - dx * sine) * scale,
                    )
                observation[10] = math.hypot(cx, cy) / 150
                action_x, action_y = compute_action(genomes[i], observation, hidden)
                scale = 1.5 / max(math.sqrt(action_x * action_x + action_y * action_y), 1)
                mx, my = (action_x * cosine - action_y * sine) * scale, (action_x * sine + action_y * cosine) * scale
            else:
                px = py = fx = fy = 0.0
                for j in range(len(bodies)):
                    dx, dy = x - bodies[j, 0], y - bodies[j, 1]
                    if dx * dx + dy * dy < (65**2 if j < dogs else 4):
                        dx, dy = normalize(dx, dy)
                        fx, fy, px, py = (fx + dx, fy + dy, px, py) if j < dogs else (fx, fy, px + dx, py + dy)
                mx, my = normalize(px, py)
                if fx or fy:
                    (fx, fy), (hx, hy), angle = (
                        normalize(fx, fy),
                        normalize(cx - x, cy - y),
                        2 * math.pi * np.random.random(),
                    )
                    mx, my = normalize(
                        0.5 * headings[i, 0] + 1.05 * hx + 2 * mx + fx + 0.3 * math.cos(angle),
                        0.5 * headings[i, 1] + 1.05 * hy + 2 * my + fy + 0.3 * math.sin(angle),
                    )
                elif not (mx or my) and np.random.random() < 0.05:
                    angle = 2 * math.pi * np.random.random()
                    mx, my = math.cos(angle), math.sin(angle)
                if mx or my:
                    headings[i, 0], headings[i, 1] = mx, my
            path[step + 1, i, 0], path[step + 1, i, 1] = x + mx, y + my
    return path
