"""The density of two_wells.toml."""

import numpy as np


def log_prob(x: np.ndarray) -> np.ndarray:
    """Two wells in position, at -1 and 1, whose depths depend on an angle."""
    position, angle = x.T
    return -20 * (position**2 - 1) ** 2 + position * np.cos(angle - 1)
