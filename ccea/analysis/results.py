"""`Results`: the statistics, figures and teams of a campaign."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ccea import files
from ccea.analysis.user_code import rebuild_baseline, rebuild_domain
from ccea.learners.front import Front
from ccea.learners.result import Result
from ccea.policies.team import Team
from ccea.rollouts.episode import Episode, rollout
from ccea.storage.axes import label_variants
from ccea.storage.directory import TrialKey
from ccea.storage.trials import StoredTrials
from domains import Domain
from domains.settings import suggest_choice
from domains.validation import check_integer, check_number, format_mismatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from ccea.figures.canvas import Width
    from ccea.tables.aggregates import Bounds

_MAX_EPISODES = 10**6


# The methods import their implementations lazily, so that `import ccea` does not load pandas, SciPy or matplotlib.
class Results(StoredTrials):
    """The stored trials of a campaign, with their statistics, figures and teams.

    `Campaign.run` and `Results.load` return instances. Statistics use the finished trials, and tests pair them by seed.

    Example:
        >>> import tempfile, ccea
        >>> from domains import RoverDomain
        >>> from fitness_shaping import D, G
        >>> campaign = ccea.Campaign(RoverDomain(steps=5), [G(), D()], ccea.CCEA(generations=2), seeds=3)
        >>> results = campaign.run(tempfile.mkdtemp(), workers=1, progress=False)
        >>> results.compare()["method"].tolist()
        ['G', 'D']
        >>> len(results.result(method="D", seed=0).curve)
        2
    """

    def _is_external(self, key: TrialKey) -> bool:
        """Return whether a trial comes from `with_scores`."""
        return key in self.outcomes and not self.outcomes[key].has_costs

    @property
    def final(self) -> DataFrame:
        """A row per planned trial: labels, seed, swept settings, status, score, the domain's metrics, and costs.

        `area` is the mean of the curve over the generations. The `last_*` columns describe the last team instead of the
        best. `chosen_update` and `chosen_policy` name the components that `CCEA` used. An unfinished trial has no
        score, and an external score has no `area` or costs. After `cross_play`, `seed_group` is the first seed of the
        trial's pair.
        """
        from ccea.tables.samples import SEED_GROUP

        final = super().final
        if any(is_external := [self._is_external(key) for key in self.keys]):
            for column in ("area", "generation"):
                final[column] = final[column].mask(is_external)
        seed_groups = [self.manifest["domain"][key.domain].get("seed_groups") for key in self.keys]
        if any(seed_groups):
            final[SEED_GROUP] = [groups[key.seed] for key, groups in zip(self.keys, seed_groups, strict=True)]
        return final

    @property
    def curves(self) -> DataFrame:
        """A row per trial and completed generation: labels, seed, swept settings, status, costs and score.

        External scores have no curves, and thus no rows.
        """
        curves = super().curves
        return curves.dropna(subset="rollouts", ignore_index=True) if any(map(self._is_external, self.keys)) else curves

    def compare(
        self,
        metric: str = "score",
        baseline: str | None = None,
        statistic: str = "mean",
        level: float = 0.95,
        test: str = "t",
    ) -> DataFrame:
        """Estimate each method's performance, and test it against a baseline.

        Args:
            metric: A numeric column of `final`.
            baseline: The method to test against; the first by default.
            statistic: `"mean"`, `"median"` or `"iqm"`, the interquartile mean.
            level: The confidence level. A difference is significant if its Holm-corrected p is below 1 - `level`.
            test: `"t"` or `"wilcoxon"`, applied to the differences per seed.

        Returns:
            A row per domain and method: the counts `seeds` and `missing`, the statistic with its limits `low` and
            `high`, and the columns of `pairs`.

        Raises:
            ValueError: If an argument is unknown or out of range.
        """
        from ccea.tables.comparison import compare_methods

        return compare_methods(self.final, metric, baseline, statistic, level, test)

    def pairs(self, metric: str = "score", level: float = 0.95, test: str = "t") -> DataFrame:
        """Test every pair of methods in each domain, with Holm's correction over the whole table.

        Args:
            metric: A numeric column of `final`.
            level: The confidence level. A difference is significant if its corrected p is below 1 - `level`.
            test: `"t"` or `"wilcoxon"`, applied to the differences per seed.

        Returns:
            A row per domain and pair: the mean `difference` (method - baseline) with its limits, the probability of
            `improvement`, `p`, `p_holm`, and `significant`, which is true for a difference of either sign.

        Raises:
            ValueError: If an argument is unknown or out of range.
        """
        from ccea.tables.comparison import compare_pairs

        return compare_pairs(self.final, metric, level, test)

    def table(self, metric: str = "score", level: float = 0.95, lower_is_better: bool = False) -> DataFrame:
        """Format a paper's results table, for `export`.

        In Markdown and LaTeX, the best method of each domain is bold. So is each method whose paired t-test against the
        best is not significant, after Holm's correction over the domain's comparisons with the best.

        Args:
            metric: A numeric column of `final`.
            level: The confidence level of the intervals and tests.
            lower_is_better: Whether the best method has the lowest mean.

        Returns:
            A row per method and a column per domain. Each cell is the mean ± the half-width of its interval.

        Raises:
            ValueError: If `metric` is unknown or `level` is not in (0, 1).
        """
        from ccea.tables.paper_table import make_paper_table

        return make_paper_table(self.final, metric, level, lower_is_better)

    def aggregate(
        self, metric: str = "score", statistic: str = "iqm", level: float = 0.95, bounds: Bounds | None = None
    ) -> DataFrame:
        """Summarize each method's normalised scores over all domains, with equal weight for each domain.

        The interval treats all runs of one seed as one observation, since they can share a team or a map.

        Args:
            metric: A numeric column of `final`.
            statistic: `"iqm"`, the interquartile mean as rliable defines it, or `"mean"`.
            level: The confidence level.
            bounds: Each domain's (worst, best) score, which are mapped to 0 and 1. The default is its lowest and
                highest score in these results. Pass `bounds` to put several studies on one scale.

        Returns:
            A row per method: the counts `tasks` and `runs`, and the statistic with its limits `low` and `high`.

        Raises:
            ValueError: If a method has no finished trial in a domain, or an argument is invalid.
        """
        from ccea.tables.aggregates import tabulate_aggregates

        return tabulate_aggregates(self.final, metric, statistic, level, bounds)

    def improvement(self, metric: str = "score", level: float = 0.95) -> DataFrame:
        """Estimate the probability that a run of one method scores above a run of another, averaged over domains.

        A tie counts as 1/2. The interval treats all runs of one seed as one observation.

        Args:
            metric: A numeric column of `final`.
            level: The confidence level.

        Returns:
            A row per pair of `method` and `baseline`: `improvement`, with its limits `low` and `high`.

        Raises:
            ValueError: If a method has no finished trial in a domain, or an argument is invalid.
        """
        from ccea.tables.aggregates import tabulate_improvements

        return tabulate_improvements(self.final, metric, level)

    def seeds_needed(
        self, difference: float, metric: str = "score", power: float = 0.8, level: float = 0.95
    ) -> DataFrame:
        """Estimate, with these results as a pilot, how many seeds `pairs` needs to detect a difference.

        The power analysis uses the pilot's standard deviation. For discrete scores it includes the lower bound on p
        that `pairs` applies to tied differences.

        Args:
            difference: The true difference of the means, in the unit of `metric`.
            metric: A numeric column of `final`.
            power: The required probability of a significant result.
            level: The confidence level that `pairs` will use.

        Returns:
            A row per domain and pair of methods: the standard `deviation` of the differences per seed, and `seeds`,
            which is missing if the two methods have identical scores in the pilot.

        Raises:
            ValueError: If two methods have fewer than two finished seeds in common, or an argument is invalid.
        """
        from ccea.tables.comparison import estimate_seed_counts

        return estimate_seed_counts(self.final, difference, metric, power, level)

    def evaluate(self, domains: Any, episodes: int = 64) -> Results:
        """Evaluate each trial's best team on other domains, in the test episodes of its seed.

        A team is resized to each domain by `Team.fitted`. No files are written.

        Args:
            domains: A domain, a list, a sweep, or a dict from labels to domains, as for `Campaign`.
            episodes: The number of episodes per team. If episodes cannot differ, one is run.

        Returns:
            Results without curves. The column `trained_on` names the training domain, and the costs are those of
            training.

        Raises:
            ValueError: If a team does not fit a domain, an episode's record exceeds the memory limit, or these results
                come from `until`.
            LookupError: If a team is not stored, or needs user-defined code.
        """
        return self._evaluate_stored_teams(label_variants("domains", domains, Domain), episodes, cross_play=False)

    def cross_play(self, domains: Any = None, episodes: int = 64) -> Results:
        """Evaluate teams whose members were trained with different seeds of the same method.

        Consecutive seeds form pairs, and an odd seed joins the last pair. In each seed's team, the members alternate
        between the seeds of its pair. Statistics average each pair into one observation, so an interval needs four
        seeds, and their column `seeds` counts pairs.

        Args:
            domains: As for `evaluate`; the training domains by default.
            episodes: The number of episodes per team.

        Returns:
            Results as from `evaluate`, with the column `seed_group`.

        Raises:
            ValueError: As for `evaluate`; if a method has no finished pair of seeds; or if both the training domain and
                the test domain have a map per seed, since the score would then measure the change of map.
            LookupError: If a team or the training domain is not stored.
        """
        variants = None if domains is None else label_variants("domains", domains, Domain)
        return self._evaluate_stored_teams(variants, episodes, cross_play=True)

    def _evaluate_stored_teams(self, domains: Any, episodes: int, cross_play: bool) -> Results:
        from ccea.analysis.transfer import evaluate_stored_teams

        self._require_teams()
        if domains == {}:
            raise ValueError(format_mismatch("domains", "at least one domain", domains))
        episodes = check_integer("episodes", episodes, 1, _MAX_EPISODES)
        test_results: Results = evaluate_stored_teams(self, domains, episodes, cross_play)
        return test_results

    def _require_teams(self) -> None:
        if self._keys_at_limit is not None:
            raise ValueError("these results have no teams: until() keeps only curves")

    def with_scores(self, table: DataFrame) -> Results:
        """Add final scores from other software, as further methods without curves or costs.

        Args:
            table: A row per run, with the columns `label` (the method), `task` (a domain's label), `seed` and `score`,
                in any order and letter case. Other columns, empty rows and title rows are ignored.

        Returns:
            A copy of these results with the additional trials.

        Raises:
            ValueError: If a column is missing, a cell is invalid, a label exists already, or a label's seeds differ
                from those of the domain.
            TypeError: If `table` is not tabular.
        """
        from ccea.analysis.external_scores import add_external_scores

        return add_external_scores(self, table)

    def cost_to_reach(self, score: float, against: str = "rollouts", level: float = 0.95) -> DataFrame:
        """Estimate the median cost at which each method's curve first reaches a score.

        Args:
            score: The target value of G.
            against: The cost: `"generation"`, `"rollouts"` or `"seconds"`.
            level: The confidence level.

        Returns:
            A row per domain and method: the number of seeds that `reached` the score, and the `median` cost with its
            limits. The median is infinite unless more than half reached it. External scores are omitted.

        Raises:
            ValueError: If these results have no curves, or an argument is invalid.
        """
        from ccea.tables.comparison import summarize_costs

        check_number("score", score)
        self.require_curves()

        def find_cost(key: TrialKey) -> float:
            costs = self.costs(key, against)[self.outcomes[key].arrays["curve"] >= score]
            return float(costs[0]) if len(costs) else np.inf

        with_costs = self.only([key for key in self.keys if not self._is_external(key)])
        costs = [find_cost(key) if self.status(key) == "finished" else np.nan for key in with_costs.keys]
        return summarize_costs(with_costs.final.assign(cost=costs), level)

    def plot_curves(
        self,
        against: str = "generation",
        statistic: str = "mean",
        level: float = 0.95,
        axes: Any = None,
        trace: str | None = None,
        width: Width = None,
    ) -> Figure:
        """Plot learning curves with confidence bands, in one panel per domain.

        Each unfinished trial is a thin line of its own, and is excluded from the bands.

        Args:
            against: The x axis: `"generation"`, `"rollouts"` or `"seconds"`.
            statistic: `"mean"`, `"median"` or `"iqm"` over the seeds.
            level: The confidence level.
            axes: One matplotlib `Axes` per domain; new ones by default.
            trace: `"score"` for G of the best team so far, or a name in the learner's `traces`. The default is
                `"share"` if each seed has a different map of POIs, and otherwise `"score"`.
            width: The width of a new figure: `"column"`, `"page"` or inches.

        Returns:
            The figure.

        Raises:
            ValueError: If these results have no curves or no such `trace`, or an argument is invalid.
        """
        from ccea.analysis.curves import plot_curves

        self.require_curves()
        return plot_curves(self, against, statistic, level, axes, trace, width)

    def plot_final(self, metric: str = "score", axes: Any = None, width: Width = None) -> Figure:
        """Plot a box per method and a dot per seed, in one panel per domain.

        Args:
            metric: A numeric column of `final`.
            axes: One matplotlib `Axes` per domain; new ones by default.
            width: The width of a new figure: `"column"`, `"page"` or inches.

        Returns:
            The figure.

        Raises:
            ValueError: If an argument is invalid.
        """
        from ccea.figures.finals import plot_final

        return plot_final(self.final, self.get_style_indices(), metric, axes, width)

    def plot_profiles(
        self,
        metric: str = "score",
        level: float = 0.95,
        bounds: Bounds | None = None,
        axes: Axes | None = None,
        width: Width = None,
    ) -> Figure:
        """Plot performance profiles: the fraction of each method's runs above each normalised score.

        Args:
            metric: A numeric column of `final`.
            level: The confidence level of the pointwise bands.
            bounds: Each domain's (worst, best) score, as for `aggregate`.
            axes: The matplotlib `Axes` to draw on; a new one by default.
            width: The width of a new figure: `"column"`, `"page"` or inches.

        Returns:
            The figure.

        Raises:
            ValueError: If a method has no finished trial in a domain, or an argument is invalid.
        """
        from ccea.analysis.curves import plot_profiles

        return plot_profiles(self, metric, level, bounds, axes, width)

    def plot_sweep(
        self,
        setting: str,
        metric: str = "score",
        statistic: str = "mean",
        level: float = 0.95,
        axes: Axes | None = None,
        width: Width = None,
    ) -> Figure:
        """Plot a metric against a swept setting, with confidence intervals.

        Args:
            setting: The column of `final` that holds the swept setting.
            metric: A numeric column of `final`.
            statistic: `"mean"`, `"median"` or `"iqm"` over the seeds.
            level: The confidence level.
            axes: The matplotlib `Axes` to draw on; a new one by default.
            width: The width of a new figure: `"column"`, `"page"` or inches.

        Returns:
            The figure.

        Raises:
            ValueError: If `setting` was not swept, or another argument is invalid.
        """
        from ccea.analysis.sweeps import plot_sweep

        return plot_sweep(self, setting, metric, statistic, level, axes, width)

    def report(self, path: files.PathLike | None = None) -> Path:
        """Write a self-contained HTML page with tables, figures, animations and all settings.

        Args:
            path: The output file. The default is `report.html` in the results directory, or `tested.html` for the
                results of `evaluate` and `cross_play`.

        Returns:
            The path of the page.
        """
        from ccea.analysis.report import render_report

        default_name = "tested.html" if self.only_tested else "report.html"
        output_path = self.folder / default_name if path is None else files.expand_path(path)
        files.write_atomically(output_path, render_report(self).encode())
        return output_path

    def best(self, **filters: Any) -> TrialKey:
        """Find the trial with the highest score.

        Args:
            **filters: The arguments of `select`. The selected trials must be of one domain.

        Returns:
            The trial's key: its domain, shaping and learner labels, and its seed.

        Raises:
            ValueError: If the selection has several domains or no started trial, or these results come from `until`.
        """
        selection = self.select(**filters)
        if len(domains := dict.fromkeys(key.domain for key in selection.keys)) > 1:
            raise ValueError(f"name the domain: one of {', '.join(map(repr, domains))}")
        self._require_teams()
        if not selection.outcomes:
            raise ValueError(f"the selected trials have no team yet: {selection.progress()}")
        return max(selection.outcomes, key=lambda key: selection.outcomes[key].arrays["curve"][-1])

    def result(self, **filters: Any) -> Result:
        """Load the team, curve and traces of the trial with the highest score.

        Args:
            **filters: The arguments of `best`.

        Returns:
            The `Result` that `learner.run` returns for that trial. Its `memory` is empty if the checkpoint was deleted.

        Raises:
            ValueError: As for `best`.
        """
        key = self.best(**filters)
        header, arrays = self.outcomes[key].header, self.outcomes[key].arrays
        team = self.team_of(key)
        traces = {name.removeprefix("trace."): values for name, values in arrays.items() if name.startswith("trace.")}
        front = None
        if "objectives" in header:
            teams = [team and Team.build(team.architecture, genomes, team.seed) for genomes in arrays["front.genomes"]]
            reference = {name: tuple(header[name]) for name in ("reference_point", "directions")}
            front = Front(tuple(header["objectives"]), arrays["front.scores"], teams, **reference)
        last_team = None if header.get("last_score") is None else team
        if team and "last.genomes" in arrays:
            last_team = Team.build(team.architecture, arrays["last.genomes"], team.seed)
        return Result(
            team=team,
            score=float(arrays["curve"][-1]),
            metrics=header["metrics"],
            curve=arrays["curve"],
            rollouts=arrays["rollouts"],
            seconds=arrays["seconds"],
            traces=traces,
            last_team=last_team,
            front=front,
            memory=self._read_memory(key),
            **{name: header[name] for name in ("last_score", "last_metrics", "chosen") if header.get(name) is not None},
        )

    def _read_memory(self, key: TrialKey) -> files.Arrays:
        """Return the shaping method's learned state from a trial's checkpoint; empty if that is not available."""
        record = self.outcomes[key]
        # Records that were made in memory have no checksums, and trial files of earlier formats lack `has_memory`.
        if not record.header.get("has_memory", "checksums" in record.arrays):
            return {}
        stored_key = TrialKey._make(map(record.header.get, TrialKey._fields))  # `key` may be relabelled
        if not (checkpoint := self._directory.read_checkpoint(stored_key, record.header.get("settings", {}), record)):
            return {}
        return files.select_by_prefix("memory.", files.decode_archive("checkpoint", checkpoint)[1])

    def team_of(self, key: TrialKey) -> Any:
        """Load a trial's best team.

        Args:
            key: One of `keys`, whose trial has started.

        Returns:
            The team, or `None` for an external score, or if it needs a user-defined baseline or policy form that is
            not available.
        """
        header, arrays = self.outcomes[key].header, self.outcomes[key].arrays
        if "evaluated_team" in header:
            return header["evaluated_team"]
        with suppress(LookupError):
            baseline = self.manifest["learner"][key.learner]["value"]["settings"].get("team")
            return Team.from_stored(header, arrays) if "team" in header else rebuild_baseline(baseline)
        return None

    def domain(self, label: str) -> Domain:
        """Look up a domain by its label.

        After `load`, a user-defined domain is found by the name of its class or functions, which must be imported. A
        stored team is then tested in it again. If the code was edited but that test is unchanged, a warning is logged.

        Args:
            label: A value of the column `domain`.

        Returns:
            The domain, with the settings that the campaign used.

        Raises:
            ValueError: If there is no such `label`.
            LookupError: If user-defined code is not imported, or no longer gives the stored score and metrics.
        """
        if label not in self.manifest["domain"]:
            raise ValueError(f"there is no domain {label!r}; {suggest_choice(label, self.manifest['domain'])}")
        return self.known_domains.get(label) or rebuild_domain(self, label, self.team_of)

    def replay(self, episode: int = 0, **filters: Any) -> Episode:
        """Run the team of the trial with the highest score for one episode, in that trial's world.

        Args:
            episode: The index of the test episode.
            **filters: The arguments of `best`.

        Returns:
            The episode, which can be plotted or animated.

        Raises:
            ValueError: As for `best`.
            LookupError: If the team or the domain needs user-defined code that is not imported, or was edited.
        """
        key = self.best(**filters)
        if (team := self.team_of(key)) is None:
            raise LookupError(
                f"the team of {key.learner!r} needs user-defined code that is not imported, or was edited"
            )
        return rollout(self.domain(key.domain), team, key.seed, episode)
