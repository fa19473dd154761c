"""State-space models with inputs, which are fitted by the error of their simulation."""

from .plant import Plant, Plants
from .recipes import PlantRecipe

__all__ = ["Plant", "PlantRecipe", "Plants"]
