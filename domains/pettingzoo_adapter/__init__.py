"""An adapter that turns any PettingZoo parallel environment into a domain."""

from domains.pettingzoo_adapter.settings import PettingZooDomain

__all__ = ["PettingZooDomain"]
