from typing import final

import numpy as np
from numpy.typing import NDArray

score_columns: int
most_components: int

@final
class Proposals:
    def __init__(
        self,
        borders: NDArray[np.float64],
        settings: NDArray[np.float64],
        heights: NDArray[np.float64],
        shares: NDArray[np.float64],
        means: NDArray[np.float64],
        widths: NDArray[np.float64],
        precisions: NDArray[np.float64],
        axes: NDArray[np.float64],
        whiteners: NDArray[np.float64],
        period: NDArray[np.float64],
        extent: NDArray[np.float64],
    ) -> None: ...
