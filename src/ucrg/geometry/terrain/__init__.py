"""Height above ground, from the cloud alone."""

from ucrg.geometry.terrain.surface import Terrain

__all__ = ["Terrain"]
