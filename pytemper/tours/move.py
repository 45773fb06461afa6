"""A tour's own move."""

from pytemper.core.move import BoundMove
from pytemper.kernels.tour_moves import EdgeExchanges


class TourMove(BoundMove, EdgeExchanges):
    """2-opt and segment moves. They learn nothing, and so have nothing to save."""
