"""What runs found. Reading a result is never collective, and needs none of the user's code."""

from pytemper.results.base import Result, result_of
from pytemper.results.chains import ChainsResult, CostResult
from pytemper.results.study import Study
