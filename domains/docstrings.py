"""Generates the `Args:` section of a class's docstring from the `#:` comment above each of its fields."""

import dataclasses
import inspect
import linecache
import re
import sys
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

_CLASS_BODY = re.compile(r"^class (\w+)\b.*\n((?:[ )].*\n|\n)*)", re.MULTILINE)
_COMMENTED_FIELD = re.compile(r"((?:^    #:.*\n)+)    (\w+):", re.MULTILINE)
_SECTION_AFTER_ARGS = re.compile(r"\n\n(?:Attributes|Raises|Examples?):\n|\Z")


@cache
def _read_field_comments(module_name: str) -> dict[str, dict[str, str]]:
    """Return the comment on each field of each top-level class in a module."""
    source = "".join(linecache.getlines(getattr(sys.modules[module_name], "__file__", "")))
    return {
        class_name: {field: " ".join(text.replace("#:", "").split()) for text, field in _COMMENTED_FIELD.findall(body)}
        for class_name, body in _CLASS_BODY.findall(source)
    }


def get_field_defaults(cls: Any) -> dict[str, Any]:
    """Return the default of each field of a settings class, dataclass or named tuple; `MISSING` if it has none."""
    missing = dataclasses.MISSING
    if hasattr(cls, "model_fields"):
        return {name: missing if field.is_required() else field.default for name, field in cls.model_fields.items()}
    if dataclasses.is_dataclass(cls):
        return {field.name: field.default for field in dataclasses.fields(cls) if not field.name.startswith("_")}
    return {name: cls._field_defaults.get(name, missing) for name in getattr(cls, "_fields", ())}


def _make_signature(cls: Any, defaults: dict[str, Any]) -> inspect.Signature:
    """Return the signature of a settings class without pydantic's annotations, which fill several screens."""
    parameter = inspect.Parameter
    return inspect.Signature(
        [
            parameter(
                name,
                parameter.POSITIONAL_OR_KEYWORD if name in cls.positional else parameter.KEYWORD_ONLY,
                default=parameter.empty if defaults[name] is dataclasses.MISSING else defaults[name],
            )
            for name in dict.fromkeys([*cls.positional, *defaults])
        ]
    )


def document_fields(public_objects: Iterable[Any]) -> None:
    """Insert an `Args:` section into the docstring of each class with fields, so that `help` lists all of them."""
    for cls in filter(inspect.isclass, public_objects):
        if not (defaults := get_field_defaults(cls)):
            continue
        comments: dict[str, str] = {}
        for base in reversed(cls.__mro__):
            if base.__module__.partition(".")[0] in ("ccea", "domains", "fitness_shaping"):
                comments |= _read_field_comments(base.__module__).get(base.__name__, {})
        entries = []
        for name, default in defaults.items():
            suffix = "" if default is dataclasses.MISSING else f" Default: `{default!r}`."
            entries += textwrap.wrap(f"{name}: {comments.get(name, '')}{suffix}", 112, subsequent_indent="    ")
        section = "\n\nArgs:\n" + textwrap.indent("\n".join(entries), "    ")
        docstring = inspect.cleandoc(cls.__doc__ or "")
        index = next(_SECTION_AFTER_ARGS.finditer(docstring)).start()
        cls.__doc__ = docstring[:index] + section + docstring[index:]
        if hasattr(cls, "positional"):
            cls.__signature__ = _make_signature(cls, defaults)  # type: ignore[attr-defined]
