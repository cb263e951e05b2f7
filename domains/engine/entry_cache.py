"""A per-simulator cache of compiled entry points, which avoids a type lookup in each call."""

from collections.abc import Callable
from typing import Any

from domains import lanes
from domains.contract import DomainError

_CACHE_MISS = None, None


class EntryCache:
    """Compiles and calls entry points of the form `function(world, actor, ...)`.

    Only the type of `actor` may differ between calls of the same function.

    Args:
        domain_name: The prefix of error messages.
        checks_indices: Whether built-in kernels are compiled with bounds checks. Users' kernels always are.
    """

    def __init__(self, domain_name: str, checks_indices: bool) -> None:
        self._domain_name, self._checks_indices = domain_name, checks_indices
        self._entries: dict[Any, Callable[..., Any]] = {}
        #: The most recent actor and its entry, by function and actor class. The actor is usually the same object again.
        self._latest_calls: dict[Any, tuple[Any, Any]] = {}
        #: Each function that was compiled, with its argument types.
        self._signatures: tuple[Any, ...] = ()
        #: The version of their code at the most recent `discard_stale_entries`.
        self._version = ""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)`, compiled. Raise `DomainError` if a kernel indexes out of bounds."""
        actor = arguments[1]
        latest_actor, entry = self._latest_calls.get((function, type(actor)), _CACHE_MISS)
        if actor is not latest_actor:
            key = function, lanes.get_type_key((actor,))
            if key not in self._entries:
                self._entries[key] = lanes.specialise(function, *arguments, checked=self._checks_indices)
                if (signature := (function, lanes.get_type_key(arguments))) not in self._signatures:
                    self._signatures += (signature,)
            entry = self._entries[key]
            self._latest_calls[function, type(actor)] = actor, entry
        try:
            return entry(*arguments)
        except lanes.KernelIndexError as error:
            raise DomainError(f"{self._domain_name}: {error}") from None

    def discard_stale_entries(self) -> None:
        """Clear the cache if a kernel or a constant has been edited since the previous call of this method."""
        version = lanes.get_code_version(*self._signatures)
        if version != self._version:
            self._entries.clear()
            self._latest_calls.clear()
        self._version = version
