"""Importing this module loads the compiler, so that processes forked afterwards do not each load it."""

from domains import lanes


def _return_zero() -> int:
    return 0


lanes.compiled(_return_zero)()
