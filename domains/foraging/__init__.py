"""A compiled reimplementation of level-based foraging (Albrecht and Ramamoorthy, 2013), which matches `lbforaging`."""

from domains.foraging.settings import Foraging

__all__ = ["Foraging"]
