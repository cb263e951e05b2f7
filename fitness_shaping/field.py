"""Fᵢ = G + C · h(α) · g(β) if the episode ends at the goal, else G: the shaping fields of Huang and Jin (2022)."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np

from domains import Domain, FieldTerm, Spec, lanes
from domains.lanes import Floats
from domains.settings import NonNegative, Number, Settings, suggest_choice
from fitness_shaping.batch import Batch
from fitness_shaping.contract import Shaping
from fitness_shaping.requirements import Requirement

#: A domain's metrics by name, each (rows,).
Signals = Mapping[str, Floats]
_RADIANS_PER_DEGREE = np.pi / 180


class Wave(Settings):
    """The field term `|cos(signal − goal)|`, which is smooth at its peak. `Wave("alpha")` rewards parallel boxes."""

    positional: ClassVar = ("signal", "goal")
    #: The name of a domain metric that is an angle in degrees.
    signal: str
    #: The angle at which the term is 1, in degrees.
    goal: Number = 0.0

    def __call__(self, signals: Signals) -> Any:
        """Evaluate the term.

        Args:
            signals: The domain's metrics by name.

        Returns:
            Values in [0, 1], with the shape of the signal.
        """
        return abs(lanes.cos((signals[self.signal] - self.goal) * _RADIANS_PER_DEGREE))


class Cusp(Wave):
    """The field term `exp(−gradient · |signal − goal|)`, which has a sharp peak."""

    #: The decay rate, per radian.
    gradient: NonNegative = 0.5

    def __call__(self, signals: Signals) -> Any:
        return lanes.exp(abs(signals[self.signal] - self.goal) * (-self.gradient * _RADIANS_PER_DEGREE))


@cache
def _build_terms(definitions: tuple[FieldTerm, ...], gradients: tuple[float, float]) -> tuple[Wave, ...]:
    return tuple(
        Wave(signal=metric) if gradient_index is None else Cusp(signal=metric, gradient=gradients[gradient_index])
        for metric, gradient_index in definitions
    )


class Field(Shaping):
    """G plus a bonus for the configuration in which the goal is reached: `scale` times a product of terms.

    G does not measure the configuration, so the best team is selected by G plus the bonus too.

    Example:
        >>> from fitness_shaping import Field, Wave
        >>> round(float(Field([Wave("alpha")], scale=10).value({"alpha": 60.0})), 3)
        5.0
    """

    positional: ClassVar = ("field", "gradient")
    #: The name of one of the domain's fields, or the terms of a custom product. A term is a `Wave`, a `Cusp`, or any
    #: function that maps the metrics to an array of (rows,).
    field: str | tuple[Callable[[Signals], Any], ...] = "P3"
    #: The decay rate of a named field's cusps, per radian: one value for both angles, or one for each.
    gradient: NonNegative | tuple[NonNegative, NonNegative] = 0.5
    #: The maximum bonus C.
    scale: NonNegative = 1000.0
    #: Another field by which to select the best team. `Field("P0", pick_by=Field("P3"))` isolates the effect of
    #: that selection.
    pick_by: "Field | None" = None

    def unused(self) -> dict[str, str]:
        return {} if isinstance(self.field, str) else {"gradient": "with custom terms, where each Cusp has a gradient"}

    def terms(self, domain: Domain | None) -> tuple[Callable[[Signals], Any], ...]:
        """Return the factors of the field.

        Args:
            domain: The domain that defines a named field. It may be `None` for custom terms.

        Returns:
            Functions that map the metrics to an array of (rows,).

        Raises:
            ValueError: If the field is named, and `domain` is `None` or does not define it.
        """
        if not isinstance(self.field, str):
            return self.field
        if domain is None:
            raise ValueError(f"domain must be the domain that defines the field {self.field!r}; got None")
        if self.field not in (definitions := domain.fields()):
            raise ValueError(
                f"{type(domain).__name__} has no field {self.field!r}; {suggest_choice(self.field, definitions)}. Pass "
                "custom terms, or use PBRS"
            )
        gradients = self.gradient if isinstance(self.gradient, tuple) else (self.gradient, self.gradient)
        return _build_terms(definitions[self.field], gradients)

    def value(self, signals: Signals, domain: Domain | None = None) -> Any:
        """Evaluate the field, whether or not the goal was reached.

        Args:
            signals: The domain's metrics by name.
            domain: The domain, which is required for a named field.

        Returns:
            `scale` times the product of the terms, or 0 for a field without terms.

        Raises:
            ValueError: If the field is named, and `domain` is `None` or does not define it.
        """
        terms = self.terms(domain)
        return math.prod((term(signals) for term in terms), start=self.scale) if terms else 0.0

    def _compute_bonus(self, batch: Batch) -> Floats:
        return np.where(batch.metrics["success"] > 0, self.value(batch.metrics, batch.domain), 0).astype(np.float32)

    def fitness(self, batch: Batch) -> Floats:
        return (batch.score + self._compute_bonus(batch))[:, None]

    def preference(self, batch: Batch) -> Floats:
        return (self.pick_by or self)._compute_bonus(batch)

    def get_requirements(self, spec: Spec) -> Requirement | None:
        return Requirement.NONE

    def check(self, domain: Domain) -> None:
        metric_names, terms = domain.spec.metrics, self.terms(domain)
        if not terms:
            self.refuse_unused({"scale": f"in the field {self.name}"})
        if not any(isinstance(term, Cusp) for term in terms):
            self.refuse_unused({"gradient": f"in the field {self.name}"})
        for signal in ("success", *(term.signal for term in terms if isinstance(term, Wave))):
            if signal not in metric_names:
                raise ValueError(
                    f"{self!r} needs the signal {signal!r}, which {type(domain).__name__} lacks; "
                    f"{suggest_choice(signal, metric_names)}, or use PBRS"
                )
        if self.pick_by:
            self.pick_by.check(domain)

    @property
    def name(self) -> str:
        return self.field if isinstance(self.field, str) else "Field"

    @property
    def label(self) -> str:
        arguments = [
            f"{name}={value}" for name, value in self.__repr_args__() if name != "field" or self.name == "Field"
        ]
        return f"{self.name}({', '.join(arguments)})" if arguments else self.name
