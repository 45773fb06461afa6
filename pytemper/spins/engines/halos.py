"""The copies that keep a block's halo up to date, from other ranks or across its own ends."""

from collections.abc import Iterator

import numpy as np

from pytemper.kernels.spins_torus import HaloExchange
from pytemper.parallel.torus import Face, Torus
from pytemper.spins.engines.block_layout import CHUNK, Block
from pytemper.spins.packing import Words

# Where words begin, and the step from one run of them to the next.
Span = tuple[int, int]


def _plane(block: Block, axis: int, x: int, parity: int) -> tuple[Span, int, int]:
    """The words of the plane at local coordinate x: their span, runs and run length."""
    start, length = parity * block.words, block.strides[axis]
    if axis == 0:
        return (start + (x // CHUNK + 1) * length, 0), 1, length
    step = block.strides[axis - 1]
    outer = list(zip(block.counts, block.strides, strict=True))[:axis]
    start += sum(stride for _, stride in outer) + (x + 1) * length
    return (start, step), sum((count - 1) * stride for count, stride in outer) // step + 1, length


def _bit_masks(block: Block, x: int, parity: int) -> Words:
    """The bit of plane x of the packed axis, in those rows whose word of `parity` holds it."""
    return np.where((block.odd_rows() + x) % 2 == parity, 1 << x % CHUNK // 2, 0).astype(np.uint32)


def _target(
    block: Block, axis: int, halo: int, parity: int, mirrored: int, masks: list[Words]
) -> tuple[Span, tuple[int, ...]]:
    """The span of a plane of the halo, and the rest of its `Copy`. Adds any masks that it needs."""
    target, runs, length = _plane(block, axis, halo, parity)
    if axis > 0:
        return target, (runs, length, 0, -1)
    rotation, start = (halo % CHUNK // 2 - mirrored % CHUNK // 2) % 32, sum(map(len, masks))
    masks.append(_bit_masks(block, halo, parity))
    return target, (runs, length, rotation, start)


def _open_ends(block: Block) -> Iterator[tuple[int, int, int]]:
    """Each open end's axis, plane and halo plane. That copies it: a site is its own neighbour."""
    for axis, box in enumerate(block.box):
        if not block.periodic[axis] and box.start == 0:
            yield axis, 0, -1
        if not block.periodic[axis] and box.stop == block.shape[axis]:
            yield axis, len(box) - 1, len(box)


def halo_exchange(block: Block, torus: Torus) -> HaloExchange:
    tables: list[list[list[tuple[int, ...]]]] = [[[], [], []], [[], [], []]]
    masks = [np.zeros(1, np.uint32)]
    slots: dict[Face, slice] = {}
    used = 0
    for face in torus.faces:
        axis, side, last = face.axis, block.shape[face.axis], block.size[face.axis] - 1
        edge, halo, far_edge = (0, -1, last) if face.step < 0 else (last, last + 1, 0)
        wraps, mirrored = divmod(block.origin[axis] + halo, side)
        for parity, (within, sent, received) in enumerate(tables):
            # Across the end of an odd side, a site's copy has the other parity.
            halo_parity = parity ^ (wraps * side % 2)
            target, how = _target(block, axis, halo, halo_parity, mirrored, masks)
            runs, length = how[:2]
            if face.rank is None:
                within.append((*_plane(block, axis, far_edge, parity)[0], *target, *how))
            else:
                slots[face] = slice(used, used + runs * length)
                source = _plane(block, axis, edge, parity)[0]
                sent.append((*source, used, length, runs, length, 0, -1))
                received.append((used, length, *target, *how))
        used = slots[face].stop if face in slots else used
    for axis, edge, halo in _open_ends(block):
        for parity, (within, _, _) in enumerate(tables):
            target, how = _target(block, axis, halo, 1 - parity, edge, masks)
            within.append((*_plane(block, axis, edge, parity)[0], *target, *how))
    outbox, inbox = np.zeros((2, used), np.uint32)
    arrays = [[np.array(rows, np.int64).reshape(-1, 8) for rows in stages] for stages in tables]
    post = torus.post(outbox, inbox, slots)
    return HaloExchange(arrays, np.concatenate(masks), outbox, inbox, **post)
