"""The schema of `campaign.json`, against which the file is validated when it is read."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError, model_validator


class _StrictModel(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class _Description(_StrictModel):
    type: str
    settings: dict[str, Any]
    explicit: list[str] = []


class _Entry(_StrictModel):
    value: _Description
    swept: dict[str, Any]


class _DomainEntry(_Entry):
    metrics: list[str]


class _Budget(_StrictModel):
    generations: PositiveInt | None
    rollouts: PositiveInt | None


class _Cell(_StrictModel):
    domain: str
    shaping: str
    learner: str
    seeds: list[int]
    budget: _Budget
    #: Code digests that replays have shown to give the same results.
    same_code: list[str]


class _Manifest(_StrictModel):
    domain: dict[str, _DomainEntry]
    shaping: dict[str, _Entry]
    learner: dict[str, _Entry]
    cells: list[_Cell]
    versions: list[Any]

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        for cell in self.cells:
            for axis, label in cell:
                if isinstance(label, str) and label not in getattr(self, axis):
                    raise ValueError(f"the {axis} {label!r} has no settings")
        return self


def find_schema_error(manifest: dict[str, Any]) -> str | None:
    """Return the location and description of the first schema violation in `manifest`, or `None` if it is valid."""
    try:
        _Manifest.model_validate(manifest)
    except ValidationError as error:
        detail = error.errors()[0]
        return ": ".join([*map(str, detail["loc"]), detail["msg"].removeprefix("Value error, ")])
    return None
