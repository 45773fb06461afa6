"""The symmetric travelling-salesman problem."""

from pytemper.models.tour.options import Tour
