"""The `ccea` command-line interface."""

import importlib
import sys
import time
from pathlib import Path
from typing import Any

import click

import ccea
from ccea.storage.activity import read_activity
from ccea.storage.directory import ResultsDirectory
from domains import LeaderFollower, RoverDomain
from fitness_shaping import PBRS, D, Dpp, DRiP, G

#: The demo's swarm trains for this many rollouts per unit of `--generations`.
_SWARM_ROLLOUTS_PER_GENERATION = 24

_folder_argument = click.argument("folder", type=click.Path(path_type=Path))


def _import_modules(context: click.Context, option: click.Parameter, module_names: tuple[str, ...]) -> None:
    if module_names:
        sys.path.insert(0, "")  # as under `python -m`, modules in the working directory are found
    for name in module_names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise click.BadParameter(str(error)) from None


_import_option = click.option(
    "--import",
    metavar="MODULE",
    multiple=True,
    expose_value=False,
    callback=_import_modules,
    help="A module that defines your own domain or policy form. It is imported, so its top-level code runs.",
)


class _ErrorReportingGroup(click.Group):
    """Prints expected errors as one message, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except (OSError, ValueError, LookupError, RuntimeError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_ErrorReportingGroup)
@click.version_option(ccea.__version__, prog_name="ccea")
def main() -> None:
    """Cooperative coevolution with fitness shaping."""


def _print_table(table: Any) -> None:
    from ccea.analysis.status import format_table

    click.echo(format_table(table))


def _demonstrate_swarm(output_directory: Path, generations: int) -> None:
    """Train leaders to split a swarm among four POIs, and write an animation of a test episode."""
    click.echo("\n8 leaders learn to split 16 followers among 4 POIs; each POI needs 2 followers to stay near it.")
    swarm = LeaderFollower(
        layout="clustered",
        leaders=8,
        followers=16,
        coupling=2,
        poi_values=(1,) * 4,
        poi_score="binary",
        radius=5,
        steps=250,
        timing="sum",
        last_steps=20,
        randomize=True,
        spacing=10,
        follower_speed=0.25,
        sensors="entities",
        max_entities=4,
    )
    learner = ccea.CCEA(
        rollouts=_SWARM_ROLLOUTS_PER_GENERATION * generations,
        population=32,
        policy=ccea.Attention(cross_products=False),
        validation_episodes=16,
    )
    result = learner.run(swarm, G(), seed=0)
    click.echo(
        f"On unseen maps they serve {result.metrics['served']:.1f} of 4 POIs, after {result.rollouts[-1]:,} rollouts."
    )
    path = ccea.rollout(swarm, result.team).animate(output_directory / "swarm.gif", frames=min(1 + generations, 50))
    click.echo(f"Animation: {path}")


@main.command("demo")
@click.option(
    "--out", type=click.Path(path_type=Path), default="results/demo", show_default=True, help="The results directory."
)
@click.option("--seeds", type=click.IntRange(1), default=8, show_default=True, help="The number of seeds per method.")
@click.option(
    "--generations",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    help="The budget per rover trial. The swarm's budget is proportional to it.",
)
def run_demo(out: Path, seeds: int, generations: int) -> None:
    """Compare five shaping methods on unseen maps, and train leaders to split a swarm."""
    click.echo("12 rovers; a POI counts only when 3 are there at once. Teams are scored on unseen maps.")
    rovers = {"12 rovers, unseen maps": RoverDomain(rovers=12, coupling=3, steps=30, randomize=True)}
    shapings = [G(), D(), Dpp(), PBRS(), DRiP()]
    results = ccea.Campaign(rovers, shapings, ccea.CCEA(generations=generations), seeds).run(out)
    table = results.compare().set_index("method")[["mean", "low", "high", "p_holm"]]
    table = table.join(results.final.groupby("method")[["rollouts", "seconds"]].mean()).reset_index()
    _print_table(table.rename(columns={"mean": "mean G", "low": "95% from", "high": "to", "p_holm": "p against G"}))
    for name, figure in {"curves.png": results.plot_curves(), "paths.png": results.replay().plot()}.items():
        figure.savefig(out / name)
        click.echo(f"Figure: {out / name}")
    _demonstrate_swarm(out, generations)
    click.echo(f"Report: {results.report()}")


@main.command("status")
@_folder_argument
@click.option("--watch", is_flag=True, help="Refresh until no campaign is running in FOLDER.")
@click.option(
    "--interval", type=click.FloatRange(0.01, 86400), default=2.0, show_default=True, help="Seconds between refreshes."
)
def show_status(folder: Path, watch: bool, interval: float) -> None:
    """Show the trials in FOLDER: counts, scores, generations and the time left."""
    from ccea.analysis.status import format_status

    directory = ResultsDirectory(folder)
    while True:
        is_running = read_activity(directory) is not None  # tested first, so that the last refresh is final
        is_starting = is_running and not directory.manifest_path.exists()
        status = "The campaign is starting." if is_starting else format_status(ccea.Results.load(folder))
        if watch:
            click.clear()
        click.echo(status)
        if not (watch and is_running):
            return
        time.sleep(interval)


@main.command("report")
@_folder_argument
@_import_option
@click.option("--out", type=click.Path(path_type=Path), help="The output file; by default report.html in FOLDER.")
def write_report(folder: Path, out: Path | None) -> None:
    """Write the HTML report of the results in FOLDER."""
    click.echo(ccea.Results.load(folder).report(out))


@main.command("replay")
@_folder_argument
@_import_option
@click.option("--domain", help="The domain's label; required if there are several.")
@click.option("--shaping", help="The shaping method's label.")
@click.option("--learner", help="The label of a learner or baseline.")
@click.option("--seed", type=int, help="The seed of the trial.")
@click.option("--episode", type=int, default=0, help="The index of the test episode, in a stochastic domain.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A .gif, or a .png, .pdf or .svg of the paths; by default replay.gif in FOLDER.",
)
def replay_team(folder: Path, episode: int, out: Path | None, **filters: Any) -> None:
    """Render an episode of the best team among the selected trials in FOLDER."""
    results, out = ccea.Results.load(folder), out or folder / "replay.gif"
    key = results.best(**{name: value for name, value in filters.items() if value is not None})
    replayed_episode = results.replay(episode, **key._asdict())
    if out.suffix.lower() == ".gif":
        replayed_episode.animate(out)
    else:
        out.parent.mkdir(parents=True, exist_ok=True)
        replayed_episode.plot().savefig(out, format=out.suffix[1:] or "png")
    click.echo(f"{key}: G = {replayed_episode.score:.6g}\n{out}")
