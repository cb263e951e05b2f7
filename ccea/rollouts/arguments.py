"""Validation of the arguments that several public functions share."""

from typing import Any

import numpy as np

from domains import Controller, Domain
from domains.engine.buffers import compute_block_bytes
from domains.engine.streams import check_seed
from domains.lanes import WIDTH, is_built_in
from domains.validation import check_instance
from fitness_shaping import Shaping
from fitness_shaping.contract import create_memory

MAX_THREADS = 1024
#: The maximum size of the records and observations of one block of episodes, in bytes.
MAX_RECORD_BYTES = 8e9


def check_record_size(domain: Domain) -> None:
    """Raise `ValueError` if the records of one block of episodes would exceed `MAX_RECORD_BYTES`."""
    if (size := compute_block_bytes(domain) + 4 * WIDTH * domain.spec.agents * domain.spec.inputs) > MAX_RECORD_BYTES:
        raise ValueError(
            f"the record of an episode would take {size / 1e9:.3g} GB, above the limit of {MAX_RECORD_BYTES / 1e9:g} GB"
        )


def check_domain_and_shaping(domain: Domain, shaping: Shaping) -> None:
    """Raise `TypeError` or `ValueError` unless `shaping` is a valid method that applies to `domain`."""
    check_instance("domain", domain, Domain, "a domain, such as RoverDomain()")
    check_instance("shaping", shaping, Shaping, "a shaping method, such as D()")
    domain.combine(np.zeros(len(domain.spec.objectives), np.float32))  # validates the objective weights
    shaping.check(domain)
    # Built-in memory is always valid, and may be too large to allocate before `memory_limit` is checked.
    if not is_built_in(type(shaping)):
        create_memory(shaping, domain)


def check_domain_and_team(domain: Domain, team: Controller) -> None:
    """Raise `TypeError` unless the arguments are a domain and a team, in that order."""
    if not isinstance(domain, Domain) or not isinstance(team, Controller) or isinstance(team, type):
        raise TypeError(f"expected a domain and then a team, such as result.team; got {domain!r:.60} and {team!r:.60}")


def resolve_seed(team: Any, seed: int | None) -> int:
    """Return `seed`, or if it is `None` the seed with which `team` was trained. A hand-coded team gets 0."""
    return check_seed(getattr(team, "seed", 0) if seed is None else seed)
