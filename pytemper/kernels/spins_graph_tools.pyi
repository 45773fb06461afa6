import numpy as np
from numpy.typing import NDArray

def adjacency(
    nodes: int, first: NDArray[np.int32], second: NDArray[np.int32], couplings: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64]]: ...
def colours(starts: NDArray[np.int64], near: NDArray[np.int32]) -> NDArray[np.int64]: ...
def transcribe(
    starts: NDArray[np.int64],
    near: NDArray[np.int32],
    couplings: NDArray[np.float64],
    fields: NDArray[np.float64],
    states: NDArray[np.uint32],
    unlike: NDArray[np.uint32],
    largest: int,
    weakest: float,
) -> None: ...
def components(
    starts: NDArray[np.int64], near: NDArray[np.int32], kinds: NDArray[np.uint32]
) -> NDArray[np.int32]: ...
