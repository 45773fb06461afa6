"""The copies that keep a block's ghosts fresh, for wrap-around and halos alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled
from pytemper.models.block import CHUNK, Block, pack
from pytemper.parallel.torus import Face, Torus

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


def _bit_masks(block: Block, x: int, parity: int) -> NDArray[np.uint32]:
    """The bit of plane x of the packed axis, in those rows whose word of `parity` holds it."""
    return np.where((block.odd_rows() + x) % 2 == parity, 1 << x % CHUNK // 2, 0).astype(np.uint32)


def _target(
    block: Block, axis: int, ghost: int, parity: int, mirrored: int, masks: list[NDArray[np.uint32]]
) -> tuple[Span, tuple[int, ...]]:
    """The span of a plane of ghosts, and the rest of its `Copy`. Adds any masks that it needs."""
    target, runs, length = _plane(block, axis, ghost, parity)
    if axis > 0:
        return target, (runs, length, 0, -1)
    rotation, start = (ghost % CHUNK // 2 - mirrored % CHUNK // 2) % 32, sum(map(len, masks))
    masks.append(_bit_masks(block, ghost, parity))
    return target, (runs, length, rotation, start)


def _open_ends(block: Block) -> Iterator[tuple[int, int, int]]:
    """The axis, the plane and its ghosts, which copy it: there a site is its own neighbour."""
    for axis, box in enumerate(block.box):
        if not block.periodic[axis] and box.start == 0:
            yield axis, 0, -1
        if not block.periodic[axis] and box.stop == block.shape[axis]:
            yield axis, len(box) - 1, len(box)


def ghosts_of(block: Block, torus: Torus) -> Any:
    """The compiled `Ghosts` of a block."""
    tables: list[list[list[tuple[int, ...]]]] = [[[], [], []], [[], [], []]]
    masks = [np.zeros(1, np.uint32)]
    slots: dict[Face, slice] = {}
    mail = 0
    for face in torus.faces:
        axis, side, last = face.axis, block.shape[face.axis], block.size[face.axis] - 1
        edge, ghost, far_edge = (0, -1, last) if face.step < 0 else (last, last + 1, 0)
        wraps, mirrored = divmod(block.origin[axis] + ghost, side)
        for parity, (within, sent, received) in enumerate(tables):
            # Across the end of an odd side, a site's ghost has the other parity.
            ghost_parity = parity ^ (wraps * side % 2)
            target, how = _target(block, axis, ghost, ghost_parity, mirrored, masks)
            runs, length = how[:2]
            if face.rank is None:
                within.append((*_plane(block, axis, far_edge, parity)[0], *target, *how))
            else:
                slots[face] = slice(mail, mail + runs * length)
                source = _plane(block, axis, edge, parity)[0]
                sent.append((*source, mail, length, runs, length, 0, -1))
                received.append((mail, length, *target, *how))
        mail = slots[face].stop if face in slots else mail
    for axis, edge, ghost in _open_ends(block):
        for parity, (within, _, _) in enumerate(tables):
            target, how = _target(block, axis, ghost, 1 - parity, edge, masks)
            within.append((*_plane(block, axis, edge, parity)[0], *target, *how))
    outbox, inbox = np.zeros((2, mail), np.uint32)
    arrays = [[np.array(rows, np.int64).reshape(-1, 8) for rows in stages] for stages in tables]
    post = torus.post(outbox, inbox, slots)
    return compiled.Ghosts(arrays, np.concatenate(masks), outbox, inbox, **post)


def merger_of(walkers: Any, block: Block, torus: Torus) -> Any:
    """The compiled `Merger` of a block, which joins clusters across the same faces."""
    here, numbers = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for face in torus.faces:
        ranges = [np.arange(size) for size in block.size]
        ranges[face.axis] = np.array([0 if face.step < 0 else block.size[face.axis]])
        local = np.ix_(*ranges)
        here.append(block.sites(local).ravel())
        where = [x + start for x, start in zip(local, block.origin, strict=True)]
        numbers.append(np.ravel(np.ravel_multi_index(where, block.shape, mode="wrap")))
    sites, mine = np.concatenate(here), np.concatenate(numbers)
    rim = np.unique(np.concatenate(torus.world.gather(mine)))
    odd_rows = np.tile(block.odd_rows(), block.counts[0] + 2).astype(np.uint8)
    reach = np.zeros(len(odd_rows), np.uint64)
    reach[block.piece(block.box).words] = pack(np.ones(block.size[0], bool))
    np.bitwise_or.at(reach, sites // CHUNK, np.uint64(1) << (sites % CHUNK).astype(np.uint64))
    places = np.searchsorted(rim, mine).astype(np.int32)
    return compiled.Merger(walkers, reach, odd_rows, sites.astype(np.int32), places, len(rim))
