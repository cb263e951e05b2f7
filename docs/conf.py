"""The Sphinx configuration of the manual. `make docs` builds it."""

import re
import sys
from typing import Any

from domains.docstrings import get_field_defaults

project = "ccea"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "ccea"
html_show_copyright = False
default_role = "code"
myst_heading_anchors = 3
napoleon_numpy_docstring = False
autodoc_default_options = {
    "members": True,
    "show-inheritance": True,
    "inherited-members": "BaseModel,tuple,BaseException",
}
autodoc_member_order = "bysource"
autodoc_class_signature = "separated"
autodoc_typehints = "none"

_INTERNAL_MEMBERS = ("model_config", "positional", "__new__")


def _should_skip_member(app: Any, what: str, name: str, value: Any, skip: bool, options: Any) -> bool:
    """Skip pydantic's members, and the fields that the class's `Args:` section already describes."""
    if skip or what == "module":
        return skip
    context = app.env.temp_data
    owner = getattr(sys.modules[context["autodoc:module"]], context["autodoc:class"])
    is_from_settings = getattr(value, "__qualname__", "").startswith(("Settings.", "BaseModel."))
    return name in (*_INTERNAL_MEMBERS, *get_field_defaults(owner)) or (is_from_settings and name != "replace")


def _insert_empty_types(app: Any, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Prefix descriptions of attributes and results with ": ", since Napoleon reads text before a colon as a type."""
    indices = [index + 1 for index, line in enumerate(lines[:-1]) if line in ("Returns:", "Yields:")]
    if lines and what in ("attribute", "data", "property"):
        indices.append(0)
    for index in indices:
        lines[index] = re.sub(r"^(\s*)(?=\S)", r"\1: ", lines[index])


def setup(app: Any) -> None:
    """Register the autodoc filters."""
    app.connect("autodoc-process-docstring", _insert_empty_types, priority=400)  # Napoleon's priority is 500
    app.connect("autodoc-skip-member", _should_skip_member)
