"""The report of a campaign: one self-contained HTML page."""

import base64
import io
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ccea.analysis.method_paragraph import CROSS_PLAY_DESCRIPTION, compose_method_paragraph
from ccea.analysis.status import list_partial_trials
from ccea.figures.style import get_line_style
from ccea.rollouts.episode import rollout
from ccea.storage.activity import format_time_left
from ccea.storage.directory import AXES, BASELINE_SHAPING
from ccea.tables.export import format_value
from ccea.tables.samples import SEED_GROUP
from domains import Domain

#: Domains beyond this count get a table but no figures.
MAX_ILLUSTRATED_DOMAINS = 12
#: Per page. Each animation takes about a second to render.
MAX_ANIMATIONS = 20
#: Rollout counts that differ by more than this factor are reported as unequal.
_MAX_EQUAL_COST_RATIO = 1.2

#: The keys `data` (base64), `format`, `caption` and `colour` (the shown method's colour, or empty).
_Image = dict[str, str]


def _encode_image(content: bytes, image_format: str, caption: str, colour: str = "") -> _Image:
    return {"data": base64.b64encode(content).decode(), "format": image_format, "caption": caption, "colour": colour}


def _encode_figure(figure: Figure, caption: str) -> _Image:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=170)
    return _encode_image(buffer.getvalue(), "png", caption)


def _render_figures(results: Any, has_unequal_costs: bool) -> Iterator[_Image]:
    statuses = set(map(results.status, results.keys))
    if not results.only_tested and statuses & {"finished", "partial"}:
        note = " Thin lines are unfinished trials, which the intervals exclude." if "partial" in statuses else ""
        yield _encode_figure(results.plot_curves(), f"Learning curves, with 95% intervals.{note}")
        if has_unequal_costs:
            yield _encode_figure(results.plot_curves("rollouts"), "Learning curves against the cost in rollouts.")
    if "finished" in statuses:
        unit = "pair of seeds" if SEED_GROUP in results.final else "seed"
        yield _encode_figure(results.plot_final(), f"Final scores: quartiles, and a dot per {unit}.")


def _choose_common_seed(results: Any) -> int:
    """Return the first seed that the most methods have started, and then finished. Scores do not affect the choice."""
    keys = [key for key, record in results.outcomes.items() if record.has_costs]
    started_counts = Counter(key.seed for key in keys)
    finished_counts = Counter(key.seed for key in keys if results.status(key) == "finished")
    return int(max(started_counts, key=lambda seed: (started_counts[seed], finished_counts[seed], -seed), default=0))


def _render_animations(results: Any, domain: Domain) -> Iterator[_Image]:
    """Yield each method's team in the same world and test episode. `results` holds only trials of `domain`."""
    seed, style_indices = _choose_common_seed(results), results.get_style_indices()
    keys = {key[1:3]: key for key in results.outcomes if key.seed == seed}
    for pair, method in results.methods().items():
        # An external score has no team, nor has a user-defined baseline or policy form that is not imported.
        if pair not in keys or (team := results.team_of(key := keys[pair])) is None:
            continue
        try:
            gif = rollout(domain, team, seed).animate(frames=13, fps=5).gif
        except ValueError:  # the episode's record exceeds the memory limit
            continue
        subject = "mixed team" if SEED_GROUP in results.final and key.shaping != BASELINE_SHAPING else "team"
        caption = f"{method}: the {subject} of seed {seed}, in test episode 0"
        if results.status(key) != "finished":
            caption += f"; unfinished, at generation {results.outcomes[key].generations:,}"
        yield _encode_image(gif, "gif", f"{caption}.", get_line_style(style_indices[method])["color"])


def _collect_animations(results: Any, label: str, max_count: int) -> tuple[list[_Image], str]:
    """Return up to `max_count` animations of the domain `label`, or else the reason why it has none."""
    try:
        results.best()  # raises unless there are teams
        return list(islice(_render_animations(results, results.domain(label)), max_count)), ""
    except (LookupError, ValueError) as error:
        return [], str(error)


def _compose_verdict(rows: list[dict[str, Any]]) -> str:
    """Return one sentence on the best method. `rows` are sorted by descending mean."""
    ranked = [row for row in rows if row["seeds"]]
    if len(ranked) < 2:
        return (
            f"{ranked[0]['method']} scores {format_value(ranked[0]['mean'])}." if ranked else "No trial has finished."
        )
    best, *others = ranked
    if min(row["seeds"] for row in ranked) < 2:
        return f"{best['method']} has the highest score, but one seed allows no test."
    if tied := [row["method"] for row in others if row["mean"] == best["mean"]]:
        return f"{best['method']} and {', '.join(tied)} share the highest mean."
    if inseparable := [row["method"] for row in others if row["method"] not in best["significantly_above"]]:
        return f"{best['method']} has the highest mean, but is not significantly above {', '.join(inseparable)}."
    return f"{best['method']} is best: it is significantly above every other method."


def _build_rows(comparison: Any, tests: Any, means: Any) -> list[dict[str, Any]]:
    """Return one domain's `comparison` by descending mean, with the significant `tests` and the `means` by method."""
    winners_and_losers = [
        (test.method, test.baseline) if test.difference > 0 else (test.baseline, test.method)
        for test in tests[tests["significant"]].itertuples()
    ]
    rows: list[dict[str, Any]] = comparison.sort_values("mean", ascending=False, kind="stable").to_dict("records")
    for row in rows:
        row["significantly_above"] = [loser for winner, loser in winners_and_losers if winner == row["method"]]
        row["measures"] = means.loc[row["method"]].tolist()
    return rows


def _build_sections(results: Any) -> Iterator[dict[str, Any]]:
    """Yield the template's variables for each domain."""
    final, all_tests, animation_count = results.final, results.pairs(), 0
    for index, (domain, comparison) in enumerate(results.compare().groupby("domain", sort=False)):
        tests = all_tests[all_tests["domain"] == domain]
        trials = final[(final["domain"] == domain) & (final["status"] == "finished")]
        metrics = results.manifest["domain"][domain]["metrics"]
        measures = [name for name in (*metrics, "rollouts", "seconds") if name in trials]
        rows = _build_rows(comparison, tests, trials.groupby("method")[measures].mean().reindex(comparison["method"]))
        costs = trials[trials["shaping"] != BASELINE_SHAPING].get("rollouts")
        has_unequal_costs = costs is not None and bool(costs.max() > _MAX_EQUAL_COST_RATIO * costs.min())
        figures: list[_Image] = []
        animations: list[_Image] = []
        animation_error = ""
        if index < MAX_ILLUSTRATED_DOMAINS and (domain_results := results.select(domain=domain)).outcomes:
            figures = list(_render_figures(domain_results, has_unequal_costs))
            animations, animation_error = _collect_animations(domain_results, domain, MAX_ANIMATIONS - animation_count)
        animation_count += len(animations)
        yield {
            "domain": domain,
            "rows": rows,
            "measures": measures,
            "verdict": _compose_verdict(rows),
            "has_unequal_costs": has_unequal_costs,
            "figures": figures,
            "animations": animations,
            "animation_error": animation_error,
            "tests": tests.to_dict("records"),
        }


def render_report(results: Any) -> str:
    """Return the HTML page for `results`, a `Results`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ccea.analysis", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["display"] = format_value
    environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    results = results.relabel()  # fixes each method's name and colour for all domains
    activity = results.get_activity()
    has_finished_trials = any(results.status(key) == "finished" for key in results.keys)
    labels = {axis: dict.fromkeys(getattr(key, axis) for key in results.keys) for axis in AXES}
    return environment.get_template("report.html").render(
        results=results,
        is_complete=all(results.status(key) == "finished" for key in results.keys),
        time_left=activity and format_time_left(activity.seconds_left),
        partial_trials=list_partial_trials(results),
        colours={name: get_line_style(index)["color"] for name, index in results.get_style_indices().items()},
        cross_play_description=CROSS_PLAY_DESCRIPTION if SEED_GROUP in results.final else None,
        sections=list(_build_sections(results)),
        paragraph=compose_method_paragraph(results),
        max_animations=MAX_ANIMATIONS,
        max_illustrated_domains=MAX_ILLUSTRATED_DOMAINS,
        sweeps=[
            _encode_figure(results.plot_sweep(name), f"Final score against {name}, with 95% intervals.")
            for name in results.swept()
            if has_finished_trials
        ],
        settings=[
            (axis, label, results.manifest[axis][label]["value"])
            for axis in AXES
            for label in labels[axis]
            if label != BASELINE_SHAPING
        ],
    )
