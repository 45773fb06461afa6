"""Spins as bits, in which a set bit is a spin of -1, and as they are stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytemper import checks
from pytemper.core import stored
from pytemper.core.arrays import Array
from pytemper.storage.tree import Tree

Spins = NDArray[np.int8]
Words = NDArray[np.uint32]


def check_spins(state: Any, shape: tuple[int, ...]) -> Spins:
    """A user's initial state, or a stack of them, as a stack."""
    states = checks.array("initial_state", state)
    if shape not in (states.shape, states.shape[1:]) or not states.size:
        raise ValueError(f"initial_state has shape {states.shape}, not {shape}")
    if not (np.abs(states) == 1).all():
        raise ValueError("initial_state must hold only +1 and -1")
    return states.reshape(-1, *shape).astype(np.int8)


def bits_of(states: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Where the spins are -1. It refuses all but an array of +-1 that has this shape."""
    spins = np.asarray(states)
    if spins.shape != shape:
        raise ValueError(f"states must have shape {shape}, not {spins.shape}")
    down: NDArray[np.bool_] = spins == -1
    if not (down | (spins == 1)).all():
        raise ValueError("states must hold only +1 and -1")
    return down


def spins_of(bits: NDArray[np.uint8]) -> Spins:
    """Bytes of 0 and 1 as spins of +1 and -1, in the same memory."""
    spins = bits.view(np.int8)
    spins *= -2
    spins += 1
    return spins


def pack_words(flags: Array, bits: int) -> Words:
    """[item, ...] truth values as [word, ...], with `bits` items in each word."""
    words = np.zeros((-(-len(flags) // bits), *flags.shape[1:]), np.uint32)
    for bit in range(min(bits, len(flags))):
        words[: len(flags[bit::bits])] |= flags[bit::bits].astype(np.uint32) << bit
    return words


def unpack_words(words: Words, bits: int, count: int, axis: int = 0) -> NDArray[np.uint8]:
    """Words along `axis`, each of `bits` items, as `count` items of 0 or 1 along it."""
    words = np.moveaxis(words, axis, 0)
    out = np.empty((count, *words.shape[1:]), np.uint8)
    for bit in range(min(bits, count)):
        out[bit::bits] = words[: len(out[bit::bits])] >> bit & 1
    return np.moveaxis(out, 0, axis)


def check_words(tree: Tree, name: str, shape: tuple[int, ...], dtype: type[np.integer[Any]]) -> Any:
    """Stored states of this shape and type, perhaps not yet read. Any bits are valid."""
    words = stored.shaped(tree, name, shape)
    if np.asarray(words[(slice(0),) * len(shape)]).dtype != dtype:
        raise stored.invalid(name, f"is not of type {np.dtype(dtype)}")
    return words


def decode(packed: ArrayLike, walkers: Tree, shape: Sequence[int]) -> Spins:
    """Stored states as [..., sample, *shape] spins. The walkers' tree says how they are packed."""
    data = np.asarray(packed)
    lead = data.ndim - len(shape)
    if "packed_axis" in walkers:
        axis = walkers["packed_axis"]
        bits = np.expand_dims(np.unpackbits(data, lead + axis, shape[axis], "little"), lead)
    else:
        samples = len(walkers["best_energy"])
        bits = unpack_words(data, walkers["samples_per_word"], samples, lead - 1)
    return spins_of(bits)
