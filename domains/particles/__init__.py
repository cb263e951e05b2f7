"""Compiled reimplementations of multi-agent particle environments (Lowe and others, 2017), which match `mpe2`."""

from domains.particles.formations import SimpleFormation, SimpleLine
from domains.particles.speaker_listener import SpeakerListener
from domains.particles.spread import SimpleSpread

__all__ = ["SimpleFormation", "SimpleLine", "SimpleSpread", "SpeakerListener"]
