"""The symmetric travelling-salesman problem."""

from pytemper.tours import report
from pytemper.tours.options import Tour
