"""`rollout`: the simulation of a single episode, and its result."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, overload

from ccea.files import PathLike, expand_path, write_atomically
from ccea.rollouts.arguments import check_domain_and_team, resolve_seed
from ccea.rollouts.buffers import reuse_buffers
from domains import Controller, Domain
from domains.engine import probes
from domains.engine.layout import extract_first_scene
from domains.engine.streams import EpisodeKeyStream, Purpose, check_seed
from domains.lanes import Floats
from domains.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Draws a scene on axes, as `Domain.draw` does.
DrawFunction = Callable[["Axes", Scene], None]


def _check_gif_path(path: PathLike) -> Path:
    if (output_path := expand_path(path)).suffix.lower() != ".gif":
        raise ValueError(f"path must end in .gif; got {output_path}")
    return output_path


@dataclass(frozen=True)
class Animation:
    """An animated GIF in memory, from `Episode.animate`. A notebook displays it inline."""

    #: The content of the GIF file.
    gif: bytes = field(repr=False)

    def save(self, path: PathLike) -> Path:
        """Write the GIF.

        Args:
            path: The output file.

        Returns:
            The path of the file.

        Raises:
            ValueError: If `path` does not end in `.gif`.
        """
        write_atomically(output_path := _check_gif_path(path), self.gif)
        return output_path

    def _repr_html_(self) -> str:
        return f'<img alt="An animated episode" src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'


@dataclass(frozen=True, eq=False)
class Episode:
    """One rollout of one team: the result of `rollout`."""

    #: The task.
    domain: Domain
    #: The team that was simulated.
    team: Controller
    #: The seed of the trial whose world was used.
    seed: int
    #: The index among that trial's test episodes.
    number: int
    #: The team score G.
    score: float
    #: The unweighted score of each objective, by name.
    objectives: dict[str, float] = field(repr=False)
    #: The domain's metrics, by name.
    metrics: dict[str, float]
    #: The recorded path and the final state, for drawing.
    scene: Scene = field(repr=False)

    @property
    def start(self) -> Floats:
        """The initial positions: (bodies, 2)."""
        return self.scene.path[0, :, :2]

    @property
    def positions(self) -> Floats:
        """The positions after each step: (steps, bodies, 2)."""
        return self.scene.path[1:, :, :2]

    def plot(self, axes: "Axes | None" = None, draw: DrawFunction | None = None) -> "Figure":
        """Plot the paths.

        Args:
            axes: The axes to draw on; by default those of a new figure.
            draw: A function `(axes, scene)` to call instead of `domain.draw`. For an overlay, it calls that first.

        Returns:
            The figure.
        """
        from ccea.figures.episodes import plot_episode

        return plot_episode(draw or self.domain.draw, self.scene, self.score, axes)

    @overload
    def animate(
        self, path: None = None, frames: int = 60, fps: int = 12, draw: DrawFunction | None = None
    ) -> Animation: ...

    @overload
    def animate(self, path: PathLike, frames: int = 60, fps: int = 12, draw: DrawFunction | None = None) -> Path: ...

    def animate(
        self, path: PathLike | None = None, frames: int = 60, fps: int = 12, draw: DrawFunction | None = None
    ) -> Animation | Path:
        """Render the episode as an animated GIF.

        Args:
            path: The output file. Without it no file is written.
            frames: The maximum number of frames.
            fps: The number of frames per second.
            draw: As for `plot`. It is called for each frame, with the scene up to that step.

        Returns:
            The path of the file; or without `path`, an `Animation`, which a notebook displays inline.

        Raises:
            ValueError: If `path` does not end in `.gif`, or `frames` or `fps` is out of range.
        """
        from ccea.figures.episodes import render_gif

        output_path = None if path is None else _check_gif_path(path)
        animation = Animation(render_gif(draw or self.domain.draw, self.scene, self.score, frames, fps))
        return animation if output_path is None else animation.save(output_path)


def get_test_episode_keys(seed: int, episode_index: int) -> Floats:
    """Return the key of one of a trial's test episodes: (1,)."""
    return EpisodeKeyStream(seed, Purpose.TEST).generate_keys(1, first=check_seed(episode_index, "episode"))


def rollout(domain: Domain, team: Controller, seed: int | None = None, episode: int = 0) -> Episode:
    """Simulate one episode, with the same arithmetic as in training.

    Args:
        domain: The task.
        team: A learned or hand-coded team.
        seed: The seed of the trial whose world is used; by default the one with which the team was trained, or 0.
        episode: The index of that trial's test episode, which matters if the domain or the team is stochastic.

    Returns:
        The paths, score and metrics of the episode.

    Raises:
        TypeError: If `domain` or `team` has the wrong type.
        ValueError: If the team does not fit the domain, or the record would be too large.

    Example:
        >>> import ccea
        >>> from domains import ConstantAction, RoverDomain
        >>> episode = ccea.rollout(RoverDomain(rovers=3, steps=10), ConstantAction((1, 0)))
        >>> episode.positions.shape
        (10, 3, 2)
    """
    check_domain_and_team(domain, team)
    seed = resolve_seed(team, seed)
    with reuse_buffers(domain, seed) as buffers:
        simulator = buffers.simulator
        simulator.run(buffers.get_team_policy(team), 1, get_test_episode_keys(seed, episode))
        scores = probes.compute_scores(simulator)
        metrics = {name: float(values[0]) for name, values in probes.compute_metrics(simulator, scores).items()}
        scene = extract_first_scene(simulator)
    objectives = dict(zip(simulator.spec.objectives, scores[:, 0].tolist(), strict=True))
    return Episode(domain, team, seed, episode, float(domain.combine(scores)[0]), objectives, metrics, scene)
