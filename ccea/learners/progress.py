"""The progress bar of runs and campaigns."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _DisabledBar:
    """A falsy replacement for a tqdm bar. It avoids the cost of importing tqdm."""

    def update(self, amount: float) -> None:
        pass

    def __bool__(self) -> bool:
        return False


@contextmanager
def show_progress_bar(
    total: float, initial: float, title: str, enabled: bool | None, show_time_left: bool = True
) -> Iterator[Any]:
    """Yield a tqdm bar. If `enabled` is `None`, it shows only in terminals and notebooks."""
    if enabled is None:
        enabled = sys.stderr.isatty() or "ipykernel" in sys.modules
    if not enabled:
        yield _DisabledBar()
        return
    from tqdm.auto import tqdm

    time_left = ", {remaining} left" if show_time_left else ""
    bar_format = "{desc} {percentage:3.0f}%|{bar}| {elapsed}" + time_left + "{postfix}"
    padded_total = total * (1 + 1e-6)  # a sum of rounded increments must not exceed it
    with tqdm(total=padded_total, initial=initial, desc=title, bar_format=bar_format, smoothing=0.05) as progress_bar:
        yield progress_bar
