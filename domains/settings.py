"""`Settings`: frozen, validated parameter objects, and their conversion to and from JSON values."""

import difflib
import sys
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from domains.code_lookup import find_functions, find_subclasses
from domains.conversion import convert_value
from domains.lanes import PACKAGES, compute_fingerprint, list_installed_packages
from domains.plain_data import TARGET_KEY, convert_omegaconf, decode_value, encode_value, find_target_class
from domains.validation import check_instance

SettingsType = TypeVar("SettingsType", bound="Settings")


def _convert_integral_float(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


#: Accepts 1e3 and the integral floats of `np.linspace`, but not 2.5.
Integer = Annotated[int, BeforeValidator(_convert_integral_float)]
Count = Annotated[Integer, Field(ge=1, le=10**9)]
NonNegativeInteger = Annotated[Integer, Field(ge=0, le=10**9)]
#: Bounded, so that squares and sums cannot overflow float32.
Number = Annotated[float, Field(ge=-1e9, le=1e9)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
NonNegative = Annotated[float, Field(ge=0, le=1e9)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Point = tuple[Number, Number]


class InvalidSettingError(ValueError):
    """A setting is unknown, or its value is invalid regardless of the other settings."""


class UnusedSettingError(ValueError):
    """The settings in `names` were changed, but have no effect in combination with the other settings."""

    def __init__(self, message: str, names: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.names = names


def deep_equal(first: Any, second: Any) -> bool:
    """Return whether two values are equal. Unlike `==`, this also compares arrays and tables, at any depth."""
    if isinstance(first, np.ndarray | np.generic) and isinstance(second, np.ndarray | np.generic):
        return np.array_equal(first, second) or (first.shape == second.shape and first.tobytes() == second.tobytes())
    if hasattr(first, "__array__") or hasattr(second, "__array__") or isinstance(first, list | dict):
        return describe_value(first) == describe_value(second)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(deep_equal, first, second))
    if isinstance(first, partial) and isinstance(second, partial):
        return deep_equal((first.func, first.args, first.keywords), (second.func, second.args, second.keywords))
    return bool(first == second)


def ceil_div(total: int, size: int) -> int:
    """Return ceil(`total` / `size`) in integer arithmetic."""
    return (total + size - 1) // size


def suggest_choice(unknown_name: Any, choices: Any) -> str:
    """Return the end of an error message: the choice most similar to `unknown_name`, or else all `choices`."""
    matches = difflib.get_close_matches(str(unknown_name), list(choices), n=1)
    return f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(map(repr, choices)) or 'nothing'}"


class Settings(BaseModel):
    """The base class of domains, shaping methods and learners: an immutable set of validated parameters.

    Declare each setting as a pydantic field. Lists, arrays, NumPy scalars and OmegaConf's containers are converted to
    tuples and Python numbers, and a table of points or circles is read by its column names `x`, `y` and `radius`. The
    constructor raises `ValueError` for a setting that is unknown, is invalid or has no effect.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )
    #: The names of the settings that may be passed by position.
    positional: ClassVar[tuple[str, ...]] = ()

    def __init__(self, /, *values: Any, **settings: Any) -> None:
        class_name, fields = type(self).__name__, type(self).model_fields
        positional_settings = dict(zip(self.positional, values, strict=False))
        if len(values) > len(self.positional):
            raise TypeError(
                f"{class_name} takes {len(self.positional)} positional arguments; got {len(values)}. "
                f"Pass its settings by name: {', '.join(fields)}"
            )
        if duplicate_names := positional_settings.keys() & settings.keys():
            raise TypeError(f"{class_name} got {duplicate_names.pop()!r} twice")
        arguments = positional_settings | settings
        for name in arguments.keys() & fields.keys():
            annotation, value = fields[name].annotation, arguments[name]
            try:
                if annotation not in (Any, type(value)) and (data := convert_omegaconf(value)) is not value:
                    value = decode_value(data, Settings)
                arguments[name] = convert_value(annotation, value)
            except ValueError as error:
                raise InvalidSettingError(f"{class_name}: {name} {error}") from None
        try:
            super().__init__(**arguments)
        except ValidationError as error:
            error_type = InvalidSettingError if any(detail["loc"] for detail in error.errors()) else ValueError
            raise error_type(f"{class_name}: {self._format_validation_error(error)}") from None
        # Values that a validator derived do not count as explicit, so that `replace` derives them again.
        object.__setattr__(self, "__pydantic_fields_set__", {*positional_settings, *settings})
        self.refuse_unused(self.unused())

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect in combination with the others. Subclasses extend this.

        Returns:
            For each such setting, the condition that disables it, such as `"without scouts"`.
        """
        return {}

    def refuse_unused(self, unused: dict[str, str]) -> None:
        """Check that settings without effect are at their defaults.

        Args:
            unused: Setting names and the conditions that disable them, as `unused` returns them.

        Raises:
            ValueError: If one of these settings was changed.
        """
        if names := tuple(name for name in unused if name in self.changed()):
            reasons = "; ".join(f"{name} does nothing {unused[name]}" for name in names)
            raise UnusedSettingError(f"{type(self).__name__}: {reasons}. Leave it at its default", names)

    def changed(self) -> dict[str, Any]:
        """Return the settings that were passed explicitly and differ from their defaults, by name."""
        fields, explicit_names = type(self).model_fields, self.model_fields_set
        return {
            name: value
            for name, value in self
            if name in explicit_names and not deep_equal(value, fields[name].default)
        }

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some settings changed.

        Args:
            **changes: The new values. Settings that were derived from others, and not passed, are derived again.

        Returns:
            An object of the same class.

        Raises:
            ValueError: If a setting of the copy is unknown, is invalid or has no effect.

        Example:
            >>> from domains import RoverDomain
            >>> RoverDomain(rovers=4).replace(coupling=2)
            RoverDomain(coupling=2, rovers=4)
        """
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def to_dict(self, include_defaults: bool = False) -> dict[str, Any]:
        """Convert the settings, nested ones included, to plain data for JSON, YAML, Hydra or an experiment tracker.

        Args:
            include_defaults: Whether to list the settings that were not passed too, except those without effect.

        Returns:
            The settings by name, and the dotted path of the class under `"_target_"`. `from_dict` inverts this.

        Raises:
            ValueError: If a setting has no such form, as a lambda has not.

        Example:
            >>> from domains import RoverDomain
            >>> RoverDomain(rovers=4).to_dict()
            {'_target_': 'domains.RoverDomain', 'rovers': 4}
        """
        data: dict[str, Any] = encode_value(self, type(self).__name__, include_defaults)
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Build settings from plain data. No module is imported, so import your own classes and functions first.

        Args:
            data: A dict as from `to_dict`, or an OmegaConf `DictConfig`. Its `"_target_"` names this class or a
                subclass, and defaults to this class. Nested settings need their own `"_target_"`.

        Returns:
            A validated object.

        Raises:
            TypeError: If `data` is not a mapping.
            ValueError: If a class or function is not found, or a setting is unknown, is invalid or has no effect.

        Example:
            >>> import ccea
            >>> ccea.CCEA.from_dict({"update": {"_target_": "ccea.EvolutionStrategy", "sigma": 0.3}})
            CCEA(update=EvolutionStrategy(sigma=0.3))
        """
        items = dict(check_instance("data", convert_omegaconf(data), Mapping, "a dict of settings"))
        settings_class: type[Self] = find_target_class(items.pop(TARGET_KEY), cls) if TARGET_KEY in items else cls
        return settings_class(**decode_value(items, Settings))

    def describe(self) -> dict[str, Any]:
        """Return the class name (`"type"`) and the value of every setting (`"settings"`) as JSON values."""
        return _describe_code(type(self)) | {"settings": {name: describe_value(value) for name, value in self}}

    def __iter__(self) -> Any:
        """Yield the name and value of each setting. Unlike pydantic's, this omits cached properties."""
        return ((name, getattr(self, name)) for name in type(self).model_fields)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is type(self) and all(deep_equal(value, getattr(other, name)) for name, value in self)
        )

    def __hash__(self) -> int:
        return hash((type(self), *(value for _, value in self if isinstance(value, int | float | str))))

    def __repr_args__(self) -> Any:
        # The repr of a function contains its address, which would give it a different label in each process.
        return [
            (name, getattr(getattr(value, "func", value), "__name__", value)) for name, value in self.changed().items()
        ]

    def __str__(self) -> str:
        return repr(self)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # Otherwise a class defined in a function would be pickled for workers with that function's local variables.
        cls.__pydantic_parent_namespace__ = None

    @classmethod
    def _format_validation_error(cls, error: ValidationError) -> str:
        """Return one message per invalid setting, joined by semicolons."""
        messages: dict[str, str] = {}
        # A union reports an error for each member type. Type mismatches are the least informative, so they go last.
        for detail in sorted(error.errors(), key=lambda detail: detail["type"].endswith("_type")):
            name = str(detail["loc"][0]) if detail["loc"] else ""
            message = detail["msg"].removeprefix("Value error, ")
            if detail["type"] == "extra_forbidden":
                message = f"there is no setting {name!r}; {suggest_choice(name, cls.model_fields)}"
            elif name:
                message = f"{name}: {message[0].lower()}{message[1:]} (got {detail['input']!r:.80})"
            messages.setdefault(name, message)
        return "; ".join(messages.values())


def build_without_unused(settings_class: type[SettingsType], values: Mapping[str, Any]) -> SettingsType:
    """Return `settings_class(**values)`, omitting the values that have no effect in combination with the others."""
    try:
        return settings_class(**values)
    except UnusedSettingError as error:
        used_values = {name: value for name, value in values.items() if name not in error.names}
        if len(used_values) == len(values):
            raise
    return build_without_unused(settings_class, used_values)


def _describe_code(code: Any) -> dict[str, Any]:
    """Describe a class, function or object by its name. User code has no version, so its fingerprint is added."""
    name = getattr(code, "__name__", type(code).__name__)
    package = str(getattr(code, "__module__", "")).partition(".")[0]
    if package in PACKAGES:
        return {"type": f"{package}.{name}"}
    # Third-party libraries hold caches and counters, which would change a fingerprint from run to run.
    libraries = tuple(library for library in list_installed_packages() if library != package or not callable(code))
    return {"type": name, "code": compute_fingerprint(code, opaque=PACKAGES + libraries).digest}


def describe_value(value: Any) -> Any:
    """Return the value of a setting as JSON values. Arrays, tables and arbitrary objects are reduced to digests."""
    if isinstance(value, Enum):
        return {"type": type(value).__name__, "name": value.name, "value": describe_value(value.value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, tuple | list | set | frozenset):
        items = [describe_value(item) for item in value]
        return items if isinstance(value, tuple | list) else sorted(items, key=repr)
    if isinstance(value, dict):
        return {"type": "dict", "settings": {str(key): describe_value(item) for key, item in value.items()}}
    if hasattr(value, "__array__"):
        digest = compute_fingerprint(np.asarray(value), list(getattr(value, "columns", ()))).digest
        return {"type": "array", "shape": list(np.shape(value)), "digest": digest}
    is_project_type = type(value).__module__.partition(".")[0] in PACKAGES
    if isinstance(value, Settings) or (is_project_type and hasattr(value, "describe")):
        return value.describe()
    return _describe_code(value)


def rebuild_value(description: Any, find_user_code: bool = False, arrays: Mapping[str, Any] | None = None) -> Any:
    """Return the value that `describe_value` turned into `description`.

    A setting that the description lacks takes its default. The optional key `"explicit"` lists the settings that were
    passed to the constructor. Without it, a setting counts as explicit only if omitting it would change the object.

    Args:
        description: The result of `describe_value`.
        find_user_code: Whether to look up users' classes and functions by name among those that are imported. Code
            with the stored digest is preferred, and otherwise the newest is used, so the caller must detect edits.
        arrays: The elements and dtype of each array, by its digest.

    Raises:
        LookupError: If a class, a function or an array is not available.
    """
    if isinstance(description, list):
        return [rebuild_value(item, find_user_code, arrays) for item in description]
    if not isinstance(description, dict):
        return description
    type_name = description["type"]
    if type_name == "dict":
        return {key: rebuild_value(value, find_user_code, arrays) for key, value in description["settings"].items()}
    if type_name == "array" and "digest" in description:
        if not arrays or description["digest"] not in arrays:
            raise LookupError(f"an array or table of shape {tuple(description['shape'])} is not stored")
        return np.array(*arrays[description["digest"]]).reshape(description["shape"])
    if "value" in description:  # a member of an Enum, which the constructor restores from its value
        return rebuild_value(description["value"])
    code = _find_user_code(description) if find_user_code and "code" in description else _find_built_in(type_name)
    if "settings" not in description:
        return code
    # Stored defaults are omitted where they cannot be rebuilt, as lambdas and tables cannot.
    values = {}
    for name, value in description["settings"].items():
        try:
            values[name] = rebuild_value(value, find_user_code, arrays)
        except LookupError:
            if name not in code.model_fields or describe_value(code.model_fields[name].default) != value:
                raise
    return _minimize_explicit_settings(build_without_unused(code, values), description.get("explicit", ()))


def _find_built_in(type_name: str) -> type[Settings]:
    package, _, class_name = type_name.partition(".")
    settings_class = getattr(sys.modules.get(package), class_name, None) if package in PACKAGES else None
    if not (isinstance(settings_class, type) and issubclass(settings_class, Settings)):
        raise LookupError(f"{type_name} is not one of ccea's own settings classes, so it cannot be rebuilt from a file")
    return settings_class


def _find_user_code(description: Mapping[str, Any]) -> Any:
    """Return the imported class or function with the name in `description`, preferably with its digest too."""
    name = description["type"]
    is_class = "settings" in description
    if not (candidates := find_subclasses(Settings, name) if is_class else find_functions(name)):
        raise LookupError(f"{name} is user-defined code, which is not stored: define or import it first")
    if is_class:
        setting_names = description["settings"].keys()
        if not (candidates := [cls for cls in candidates if setting_names <= cls.model_fields.keys()]):
            raise LookupError(f"the class {name} lacks some of the stored settings, {', '.join(setting_names)}")
    return next((code for code in candidates if _describe_code(code).get("code") == description["code"]), candidates[0])


def _minimize_explicit_settings(settings: SettingsType, required_names: Collection[str]) -> SettingsType:
    """Return an equal object built from `required_names` and as few other settings as possible."""

    def omit_if_redundant(current: SettingsType, names: Iterable[str]) -> SettingsType:
        remaining_names = current.model_fields_set - set(names)
        try:
            reduced = type(current)(**{name: getattr(current, name) for name in remaining_names})
        except ValueError:
            return current
        return reduced if reduced == current else current

    optional_names = settings.model_fields_set - set(required_names)
    # Omitting all default values at once usually succeeds, and saves one construction per setting.
    settings = omit_if_redundant(settings, optional_names - settings.changed().keys())
    for name in sorted(optional_names & settings.model_fields_set):
        settings = omit_if_redundant(settings, [name])
    return settings
