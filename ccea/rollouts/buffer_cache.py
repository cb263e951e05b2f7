"""A small cache for preallocated buffers, whose construction takes longer than a typical use."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class BufferCache(Generic[Value]):
    """A thread-safe cache that evicts the least recently used entry beyond `capacity`.

    `take` removes an entry and `put` returns it, so nested or concurrent callers never share a buffer. Keys are
    compared with `==` and never hashed, because hashing a domain visits all its settings.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: list[tuple[Any, Value]] = []  # oldest first
        self._lock = threading.Lock()

    def take(self, key: Any) -> Value | None:
        """Remove and return the newest value stored under `key`, or return `None`."""
        with self._lock:
            for index in reversed(range(len(self._entries))):
                if self._entries[index][0] == key:
                    return self._entries.pop(index)[1]
        return None

    def put(self, key: Any, value: Value) -> None:
        """Store `value` under `key` as the newest entry."""
        with self._lock:
            self._entries.append((key, value))
            del self._entries[: -self._capacity]

    def get_or_create(self, key: Any, create: Callable[[], Value]) -> Value:
        """Return the value stored under `key`, or store and return `create()`. The value stays in the cache."""
        if (value := self.take(key)) is None:
            value = create()
        self.put(key, value)
        return value

    def clear(self) -> None:
        """Remove all entries."""
        with self._lock:
            self._entries.clear()
