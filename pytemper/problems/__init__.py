"""Models that are written in Python: a `Problem`, or a subclass of `PlainModel`."""

from pytemper.problems import result
from pytemper.problems.plain import PlainModel
from pytemper.problems.problem import Problem
