"""The trials of a results directory, loaded into memory, and their tables."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ccea import files
from ccea.learners.result import Budget
from ccea.storage.activity import Activity, read_activity
from ccea.storage.directory import AXES, BASELINE_SHAPING, ResultsDirectory, TrialKey, TrialRecord, logger
from ccea.storage.manifest import Manifest, get_cell_descriptions, index_cells, list_planned_trials
from ccea.tables.export import export
from domains.settings import suggest_choice
from domains.validation import check_number

if TYPE_CHECKING:
    from pandas import DataFrame

#: The measures of cost against which a curve can be plotted.
COST_COLUMNS = ("generation", "rollouts", "seconds")
#: The columns of `final` that neither a metric nor a swept setting may use.
RESERVED_COLUMNS = (*TrialKey._fields, "method", "trained_on", "status", "score", "last_score", "area", *COST_COLUMNS)


def _build_name_mapping(category: str, current_names: list[str], changes: Mapping[str, str]) -> dict[str, str]:
    """Return the new name of each of `current_names`, with the keys of `changes` first."""
    for name in changes:
        if name not in current_names:
            raise ValueError(f"there is no {category} {name!r}; {suggest_choice(name, current_names)}")
    mapping = {name: str(new_name) for name, new_name in changes.items()}
    mapping |= {name: name for name in current_names if name not in changes}
    if duplicates := [name for name, count in Counter(mapping.values()).items() if count > 1]:
        raise ValueError(f"two {category}s would have the name {duplicates[0]!r}")
    return mapping


class StoredTrials:
    """The trials of a campaign, as stored in its results directory.

    Args:
        folder: The results directory.
        manifest: The content of its `campaign.json`.
        keys: The trials to load.
    """

    def __init__(self, folder: ResultsDirectory, manifest: Manifest, keys: list[TrialKey]) -> None:
        self._directory, self.manifest, self.keys = folder, manifest, keys
        #: The stored results of each trial that has started.
        self.outcomes: dict[TrialKey, TrialRecord] = {}
        #: The traceback of each trial that failed.
        self.failures: dict[TrialKey, str] = {}
        #: After `until`: the trials that reached the limit. Otherwise `None`.
        self._keys_at_limit: set[TrialKey] | None = None
        self._budgets = {labels: Budget(**cell["budget"]) for labels, cell in index_cells(manifest).items()}
        #: After `relabel`: the name of each pair of shaping and learner labels, in display order.
        self._method_names: dict[tuple[str, str], str] = {}
        #: The domain objects that are available in this process, by label. Others are rebuilt from the manifest.
        self.known_domains: dict[str, Any] = {}
        self.reload(keys)

    @classmethod
    def load(cls, folder: files.PathLike) -> Self:
        """Read a results directory, even while its campaign runs. This neither needs nor runs the campaign's code.

        Args:
            folder: The directory that was passed to `Campaign.run`.

        Returns:
            All trials that were ever planned in the directory.

        Raises:
            FileNotFoundError: If `folder` has no `campaign.json`.
            ValueError: If that file is damaged, or has a newer format.
        """
        directory = ResultsDirectory(folder)
        manifest = directory.read_manifest()
        return cls(directory, manifest, list_planned_trials(manifest))

    def __repr__(self) -> str:
        return f"<Results in {self.folder}: {self.progress()}>"

    @property
    def folder(self) -> Path:
        """The absolute path of the results directory."""
        return self._directory.root

    def reload(self, keys: Iterable[TrialKey]) -> None:
        """Read the files of some trials again.

        Args:
            keys: The trials to read.
        """
        for key in keys:
            self.failures.pop(key, None)
            if record := self._directory.read_trial(key, get_cell_descriptions(self.manifest, key[:3])):
                self.outcomes[key] = record
            if self.status(key) != "finished" and (traceback := self._directory.read_failure(key)):
                self.failures[key] = traceback

    def budget(self, key: TrialKey) -> Budget:
        """Return the limits on generations and rollouts of a trial.

        Args:
            key: One of `keys`.
        """
        return self._budgets[key[:3]]

    def status(self, key: TrialKey) -> str:
        """Return the status of a trial: `"finished"`, `"failed"`, `"partial"` or `"pending"`.

        Args:
            key: One of `keys`.
        """
        record = self.outcomes.get(key)
        is_budget_spent = record is not None and record.compute_progress(self.budget(key)) >= 1
        if is_budget_spent if self._keys_at_limit is None else key in self._keys_at_limit:
            return "finished"
        if key in self.failures:
            return "failed"
        return "partial" if record else "pending"

    def progress(self) -> str:
        """Return the number of trials with each status, as in "3 of 4 trials finished, 1 pending"."""
        counts = Counter(map(self.status, self.keys))
        finished = f"{counts.pop('finished', 0)} of {len(self.keys)} trials finished"
        return ", ".join([finished, *(f"{count} {status}" for status, count in counts.items())])

    def get_activity(self) -> Activity | None:
        """Return `None` unless a campaign is now running in the directory, and else a tuple with `seconds_left`."""
        return read_activity(self._directory)

    def only(self, keys: list[TrialKey]) -> Self:
        """Return a copy that contains only some trials.

        Args:
            keys: The trials to keep, in the order of the copy.
        """
        subset = copy.copy(self)
        subset.keys = keys
        subset.outcomes = {key: self.outcomes[key] for key in keys if key in self.outcomes}
        subset.failures = {key: self.failures[key] for key in keys if key in self.failures}
        return subset

    def with_trials(self, entries: dict[str, dict[str, Any]], outcomes: dict[TrialKey, TrialRecord | None]) -> Self:
        """Return a copy with additional trials, which exist only in memory.

        Args:
            entries: The manifest entries of their new labels, by axis and label.
            outcomes: The results of each additional trial, or `None` for one that is pending.
        """
        extended = self.only([*self.keys, *outcomes])
        extended.manifest = self.manifest | {axis: self.manifest[axis] | entries[axis] for axis in entries}
        extended._budgets = self._budgets | {key[:3]: Budget(1, None) for key in outcomes}
        for key, record in outcomes.items():
            extended.failures.pop(key, None)
            extended.outcomes.pop(key, None)
            if record:
                extended.outcomes[key] = record
        if self._keys_at_limit is not None:
            extended._keys_at_limit = self._keys_at_limit | {key for key, record in outcomes.items() if record}
        return extended

    def relabel(self, methods: Mapping[str, str] | None = None, domains: Mapping[str, str] | None = None) -> Self:
        """Rename and reorder methods and domains for tables and figures. No file changes.

        Args:
            methods: New method names by current name. These methods come first, in this order.
            domains: New domain labels by current label, ordered likewise.

        Returns:
            A copy with the new names.

        Raises:
            ValueError: If a current name does not exist, or two new names are equal.
        """
        pairs_by_name = {name: pair for pair, name in self.methods().items()}
        domain_labels = list(dict.fromkeys(key.domain for key in self.keys))
        method_names = _build_name_mapping("method", list(pairs_by_name), methods or {})
        domain_names = _build_name_mapping("domain", domain_labels, domains or {})
        renamed = copy.copy(self)
        renamed._method_names = {pairs_by_name[name]: new_name for name, new_name in method_names.items()}
        ranks = {label: rank for labels in (domain_names, renamed._method_names) for rank, label in enumerate(labels)}
        sorted_keys = sorted(self.keys, key=lambda key: (ranks[key.domain], ranks[key[1:3]]))
        new_keys = {key: key._replace(domain=domain_names[key.domain]) for key in sorted_keys}
        renamed.keys = list(new_keys.values())
        renamed.outcomes = {new_keys[key]: record for key, record in self.outcomes.items()}
        renamed.failures = {new_keys[key]: traceback for key, traceback in self.failures.items()}
        if self._keys_at_limit is not None:
            renamed._keys_at_limit = {new_keys[key] for key in new_keys if key in self._keys_at_limit}
        renamed._budgets = {new_keys[key][:3]: self.budget(key) for key in new_keys}
        renamed.manifest = self.manifest | {
            "domain": {new_label: self.manifest["domain"][label] for label, new_label in domain_names.items()}
        }
        renamed.known_domains = {
            domain_names[label]: domain for label, domain in self.known_domains.items() if label in domain_names
        }
        return renamed

    def select(self, **filters: Any) -> Self:
        """Select trials by their labels, seeds or swept settings.

        Args:
            **filters: For each column, the required value or a list of accepted values, as in
                `select(method="D", seed=range(5))`.

        Returns:
            A copy with the trials that match all filters.

        Raises:
            ValueError: If a column does not exist, or no trial has one of the values.
        """
        rows = list(zip(self.keys, self._build_label_rows(), strict=True))
        for name, value in filters.items():
            columns = dict.fromkeys(column for _, row in rows for column in row)
            if name not in columns:
                raise ValueError(f"there is no column {name!r}; {suggest_choice(name, columns)}")
            available = dict.fromkeys(row[name] for _, row in rows if name in row)
            accepted = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            if not accepted:
                raise ValueError(f"select needs at least one {name}")
            if missing := [item for item in accepted if item not in available]:
                raise ValueError(f"no trial has {name} {missing[0]!r}; choose from {', '.join(map(repr, available))}")
            rows = [(key, row) for key, row in rows if row.get(name) in accepted]
        return self.only([key for key, _ in rows])

    def until(self, **limit: float) -> Self:
        """Truncate all curves at an equal cost, as in `until(rollouts=64_000)`.

        Args:
            **limit: Exactly one of `generation`, `rollouts` and `seconds`.

        Returns:
            A copy without teams and domain metrics. A trial that did not reach the limit counts as unfinished, and so
            does a score from `with_scores`, whose cost is unknown.

        Raises:
            TypeError: If there is not exactly one limit.
            ValueError: If the first generation of a trial already exceeds the limit.
        """
        if len(limit) != 1:
            raise TypeError(f"until takes one of {', '.join(COST_COLUMNS)}; got {list(limit)}")
        ((cost_name, max_cost),) = limit.items()
        check_number(cost_name, max_cost)
        self.require_curves()
        truncated = self.only(self.keys)
        truncated._keys_at_limit = set()
        for key, record in self.outcomes.items():
            if not record.has_costs:
                del truncated.outcomes[key]
                continue
            costs, is_baseline = self.costs(key, cost_name), key.shaping == BASELINE_SHAPING
            generation_count = 1 if is_baseline else int(np.searchsorted(costs, max_cost, "right"))
            if not generation_count:
                raise ValueError(f"the first generation of {key} already took {costs[0]:g} {cost_name}")
            arrays = {name: record.arrays[name][:generation_count] for name in ("curve", "rollouts", "seconds")}
            truncated.outcomes[key] = TrialRecord({"metrics": {}}, arrays)
            if is_baseline or costs[-1] >= max_cost:
                truncated._keys_at_limit.add(key)
        return truncated

    def costs(self, key: TrialKey, against: str) -> Any:
        """Return the cumulative cost of a trial after each generation, as an array of shape (generations,).

        Args:
            key: A trial that has started.
            against: `"generation"`, `"rollouts"` or `"seconds"`.

        Raises:
            ValueError: If `against` is none of these.
        """
        if against not in COST_COLUMNS:
            raise ValueError(f"there is no cost {against!r}; {suggest_choice(against, COST_COLUMNS)}")
        record = self.outcomes[key]
        return np.arange(1, record.generations + 1) if against == "generation" else record.arrays[against]

    def methods(self) -> dict[tuple[str, str], str]:
        """Return the name that tables and figures show for each pair of shaping and learner labels."""
        pairs = sorted(dict.fromkeys(key[1:3] for key in self.keys), key=lambda pair: pair[0] == BASELINE_SHAPING)
        trained_pairs = [pair for pair in pairs if pair[0] != BASELINE_SHAPING]
        # A name is the shaping label, the learner label or both: whichever vary among the pairs.
        varying_indices = [index for index in (0, 1) if len({pair[index] for pair in trained_pairs}) > 1] or [0]
        names = {}
        for pair in pairs:
            labels = dict.fromkeys(pair[index] for index in varying_indices)
            names[pair] = " / ".join(labels) if pair in trained_pairs else pair[1]
        for pair, budgets in self._format_unequal_budgets().items():
            names[pair] += f" ({budgets})"
        names = {pair: name for pair, name in self._method_names.items() if pair in names} | {
            pair: name for pair, name in names.items() if pair not in self._method_names
        }
        return names if len(set(names.values())) == len(names) else {pair: repr(pair) for pair in pairs}

    def get_style_indices(self) -> dict[str, int]:
        """Return each method's index in the cycle of colours. After `relabel`, `select` does not change it."""
        names = self.methods()
        return {names[pair]: index for index, pair in enumerate(self._method_names | names) if pair in names}

    def _format_unequal_budgets(self) -> dict[tuple[str, str], str]:
        """Return, as text, the budgets of the methods that share a domain and a learner but not a budget."""
        cell_budgets = {key[:3]: self.budget(key) for key in self.keys}
        distinct_budgets: dict[tuple[str, str], set[Budget]] = defaultdict(set)
        texts: dict[tuple[str, str], list[str]] = defaultdict(list)
        for (domain, _, learner), budget in cell_budgets.items():
            distinct_budgets[domain, learner].add(budget)
        for (domain, shaping, learner), budget in cell_budgets.items():
            if len(distinct_budgets[domain, learner]) > 1:
                texts[shaping, learner] += [f"{limit:,} {name}" for name, limit in budget._asdict().items() if limit]
        return {pair: ", ".join(dict.fromkeys(limits)) for pair, limits in texts.items()}

    def swept(self) -> dict[str, tuple[str, str]]:
        """Return the axis and name of each swept setting, by column. An ambiguous column gets its axis as a prefix."""
        labels = {axis: dict.fromkeys(getattr(key, axis) for key in self.keys) for axis in AXES}
        settings = dict.fromkeys(
            (axis, name) for axis in AXES for label in labels[axis] for name in self.manifest[axis][label]["swept"]
        )
        metrics = {name for label in labels["domain"] for name in self.manifest["domain"][label]["metrics"]}
        name_counts = Counter([*RESERVED_COLUMNS, *metrics, *(name for _, name in settings)])
        return {name if name_counts[name] == 1 else f"{axis}_{name}": (axis, name) for axis, name in settings}

    def _build_label_rows(self) -> list[dict[str, Any]]:
        """Return the columns that identify each trial: labels, seed, method name and swept settings."""
        method_names, swept_columns, rows = self.methods(), self.swept(), []
        for key in self.keys:
            row = key._asdict() | {"method": method_names[key[1:3]]}
            if "trained_on" in (domain_entry := self.manifest["domain"][key.domain]):
                row["trained_on"] = domain_entry["trained_on"]
            for column, (axis, name) in swept_columns.items():
                if name in (values := self.manifest[axis][getattr(key, axis)]["swept"]):
                    row[column] = values[name]
            rows.append(row)
        return rows

    @property
    def final(self) -> DataFrame:
        """A table with one row per planned trial: labels, seed, swept settings, status, score, metrics and costs.

        `score` and the domain's metrics are those of the best team, and the `last_` columns those of the last team.
        `area` is the mean of the curve over the generations. `chosen_update` and `chosen_policy` are the components
        that `CCEA` used. An unfinished trial has no score.
        """
        import pandas as pd

        rows = self._build_label_rows()
        for key, row in zip(self.keys, rows, strict=True):
            row.update(status=self.status(key), score=np.nan, area=np.nan)
            if record := self.outcomes.get(key):
                if row["status"] == "finished":
                    header, curve = record.header, record.arrays["curve"]
                    row.update(header["metrics"], score=curve[-1], area=curve.mean())
                    row["last_score"] = np.nan if header.get("last_score") is None else header["last_score"]
                    row.update({f"last_{name}": value for name, value in header.get("last_metrics", {}).items()})
                    row.update({f"chosen_{name}": value for name, value in header.get("chosen", {}).items()})
                row.update({cost_name: self.costs(key, cost_name)[-1] for cost_name in COST_COLUMNS})
        return pd.DataFrame(rows)

    @property
    def only_tested(self) -> bool:
        """Whether these results come from `evaluate` or `cross_play`, and not from training."""
        return any("trained_on" in self.manifest["domain"][label] for label in {key.domain for key in self.keys})

    def require_curves(self) -> None:
        """Check that these results have learning curves.

        Raises:
            ValueError: If they come from `evaluate` or `cross_play`.
        """
        if self.only_tested:
            raise ValueError("results of evaluate() or cross_play() have no curves: use the results of training")

    @property
    def curves(self) -> DataFrame:
        """A table with one row per trial and generation: labels, seed, swept settings, status, costs and score."""
        import pandas as pd

        self.require_curves()
        trials = pd.DataFrame(self._build_label_rows()).assign(status=[self.status(key) for key in self.keys])
        records = {key: self.outcomes[key] for key in self.keys if key in self.outcomes}
        lengths = [records[key].generations if key in records else 0 for key in self.keys]
        columns = {cost_name: [self.costs(key, cost_name) for key in records] for cost_name in COST_COLUMNS}
        columns["score"] = [record.arrays["curve"] for record in records.values()]
        table = trials.take(np.repeat(np.arange(len(trials)), lengths)).reset_index(drop=True)
        return table.assign(**{name: np.concatenate(arrays or [[]]) for name, arrays in columns.items()})

    def write_table(self) -> None:
        """Write `final` to `final.csv` in the results directory, or log a warning if that file is locked."""
        try:
            export(self.final.assign(format_version=files.FORMAT_VERSION), self.folder / "final.csv")
        except PermissionError as error:  # on Windows, while a spreadsheet has the file open
            logger.warning("final.csv is out of date (%s). Close it, and run the campaign again.", error.strerror)
