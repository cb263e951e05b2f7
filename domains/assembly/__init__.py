"""The L-shape assembly task of Huang and Jin (2022)."""

from domains.assembly.settings import LAssembly

__all__ = ["LAssembly"]
