"""Converts a team's architecture to and from JSON values. No code is stored: a form is found by its class name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ccea.policies.architecture import Architecture, Member, ObservationSchema
from ccea.policies.contract import PolicyForm, Sizes
from domains.settings import rebuild_value


def serialize_members(architecture: Architecture) -> list[dict[str, Any]]:
    """Return the form and sizes of each member as JSON values."""
    return [{"form": _serialize_form(form), **sizes._asdict()} for form, sizes in architecture.members]


def _serialize_form(form: PolicyForm) -> dict[str, Any]:
    """Return `form.describe()`, which has only a digest of each array, with the contents of the arrays added."""
    arrays = {name: [value.tolist(), value.dtype.name] for name, value in form if isinstance(value, np.ndarray)}
    return form.describe() | ({"arrays": arrays} if arrays else {})


def _deserialize_form(description: Mapping[str, Any]) -> PolicyForm:
    """Rebuild a form. `Team.from_stored` detects an edit of a user's form that changes its actions."""
    arrays = {description["settings"][name]["digest"]: array for name, array in description.get("arrays", {}).items()}
    form = rebuild_value(description, find_user_code=True, arrays=arrays)
    if not isinstance(form, PolicyForm):
        raise LookupError(f"the team has the policy form {description['type']}: define or import that class first")
    return form


def deserialize_architecture(header: Mapping[str, Any], forms_by_index: Mapping[int, PolicyForm]) -> Architecture:
    """Rebuild the architecture from the header of a stored team. `forms_by_index` overrides the stored forms."""
    members = [
        Member(
            forms_by_index.get(index) or _deserialize_form(member["form"]),
            Sizes(*(member[name] for name in Sizes._fields)),
        )
        for index, member in enumerate(header["members"])
    ]
    schema = ObservationSchema(header["observation_encoding"], tuple(header["sensed"]), tuple(header["entity_counts"]))
    return Architecture.from_members(members, header["types"], schema)
