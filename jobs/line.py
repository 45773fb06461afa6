"""The log likelihood of a straight line, for the job file in docs/fitting.md."""

import numpy as np


def log_likelihood(points, x, y):
    slope, intercept, noise = points.T[..., None]
    return (-0.5 * ((y - slope * np.array(x) - intercept) / noise) ** 2 - np.log(noise)).sum(1)
