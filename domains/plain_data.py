"""Lossless conversion between settings and plain data: dicts, lists, strings, numbers, booleans and `None`.

A value that JSON and YAML lack becomes a dict with a marker key:

- `_target_`: the class of a settings object, as in Hydra. The other keys are its settings.
- `_function_`: the dotted path of a function, with `args` and `keywords` if it is a `functools.partial`.
- `_array_`: the elements of a NumPy array, with its `dtype` and `shape`.
- `_table_`: a pandas `DataFrame` in its "split" layout.
- `_stored_`: the class of a team, with the `header` and `arrays` from its method `stored`.
"""

import sys
from collections.abc import Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel

from domains.code_lookup import find_by_qualified_name, find_subclasses, get_qualified_name
from domains.validation import format_mismatch

TARGET_KEY = "_target_"


def encode_value(value: Any, path: str, include_defaults: bool = False) -> Any:
    """Return `value` as plain data. Raise `ValueError`, which names `path`, if it has no such form."""

    def encode_items(items: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: encode_value(item, f"{path}.{key}", include_defaults) for key, item in items.items()}

    if isinstance(value, Enum):
        return encode_value(value.value, path)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, tuple | list | set | frozenset):
        items = value if isinstance(value, tuple | list) else sorted(value, key=repr)
        return [encode_value(item, f"{path}[{index}]", include_defaults) for index, item in enumerate(items)]
    if isinstance(value, Mapping):
        return encode_items(value)
    if isinstance(value, BaseModel) and hasattr(value, "unused"):
        names = value.model_fields_set | (
            type(value).model_fields.keys() - value.unused() if include_defaults else set()
        )
        settings = {name: setting for name, setting in value if name in names}
        return {TARGET_KEY: get_qualified_name(type(value))} | encode_items(settings)
    if isinstance(value, np.ndarray):
        return {
            "_array_": encode_value(value.ravel().tolist(), path),
            "dtype": value.dtype.str,
            "shape": [*value.shape],
        }
    if hasattr(value, "columns") and hasattr(value, "to_dict"):
        return {"_table_": encode_items(value.to_dict("split"))}
    if hasattr(value, "from_stored"):
        header, arrays = value.stored()
        return {"_stored_": get_qualified_name(type(value))} | encode_items({"header": header, "arrays": arrays})
    if isinstance(value, partial):
        arguments = encode_items({"args": value.args, "keywords": value.keywords})
        return {"_function_": _get_function_path(value.func, path)} | arguments
    return {"_function_": _get_function_path(value, path)}


def _get_function_path(function: Any, path: str) -> str:
    qualified_name = get_qualified_name(function)
    if not callable(function) or find_by_qualified_name(qualified_name) is not function:
        expected = "plain data, settings, an array, a team, or a function defined at the top level of a module"
        raise ValueError(format_mismatch(path, expected, function))
    return qualified_name


def decode_value(data: Any, settings_base: type) -> Any:
    """Return the value that `encode_value` turned into `data`. A `_target_` must be a subclass of `settings_base`."""
    if type(data) in (list, tuple):
        return type(data)(decode_value(item, settings_base) for item in data)
    if not isinstance(data, dict):
        return data
    items = {key: decode_value(item, settings_base) for key, item in data.items()}
    if TARGET_KEY in items:
        settings_class = find_target_class(items.pop(TARGET_KEY), settings_base)
        return settings_class(**items)
    if "_array_" in items:
        return np.array(items["_array_"], items.get("dtype")).reshape(items.get("shape", np.shape(items["_array_"])))
    if "_table_" in items:
        import pandas as pd

        return pd.DataFrame(**items["_table_"])
    if "_stored_" in items:
        return _find_callable("_stored_", items).from_stored(items["header"], items["arrays"])
    if "_function_" in items:
        function = _find_callable("_function_", items)
        return partial(function, *items.get("args", ()), **items.get("keywords", {})) if len(items) > 1 else function
    return items


def _find_callable(marker: str, items: dict[str, Any]) -> Any:
    if not callable(code := find_by_qualified_name(str(items[marker]))):
        raise ValueError(format_mismatch(marker, "a dotted path in a module that is already imported", items[marker]))
    return code


def find_target_class(target: Any, base: type) -> Any:
    """Return the subclass of `base` at the dotted path `target`, or with the class name `target`."""
    name = str(target)
    if "." not in name or "<locals>" in name or name.startswith("__main__."):  # a path that another process lacks
        candidates = find_subclasses(base, name.rpartition(".")[2])
    else:
        candidates = []
    for candidate in (find_by_qualified_name(name), *candidates):
        if isinstance(candidate, type) and issubclass(candidate, base):
            return candidate
    raise ValueError(format_mismatch(TARGET_KEY, f"the name of an imported subclass of {base.__name__}", target))


def convert_omegaconf(value: Any) -> Any:
    """Return an OmegaConf container as dicts and lists, with interpolations resolved. Other values are unchanged."""
    omegaconf = sys.modules.get("omegaconf")  # a container can exist only after its package was imported
    if omegaconf and omegaconf.OmegaConf.is_config(value):
        return omegaconf.OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return value
