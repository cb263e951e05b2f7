"""Flag collection: two agents collect six flags from six rooms, and are rewarded when both are at the exit."""

from domains.flags.settings import FlagCollection

__all__ = ["FlagCollection"]
