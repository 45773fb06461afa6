"""A density over real parameters: its options, its targets, and each chain's map of it."""

from pytemper.models.density.options import Density
