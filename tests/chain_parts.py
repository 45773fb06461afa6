"""One independent chain of a model, without a method or a file."""

import copy
import functools

import numpy as np
import pytest

from pytemper.core.journal import Journal
from pytemper.core.model import Chain
from pytemper.core.walkers import Request
from pytemper.kernels.core import Temperatures
from pytemper.parallel.world import World


def begin(model, saved=None, draw_limit=1000):
    """Its landscape and the parts of two replicas of three rungs, new or from a checkpoint."""
    journal = Journal(lambda: False, None)
    chain = Chain(1, 2000, False, draw_limit, None, World(), saved and saved["space"], journal)
    landscape = model.with_defaults().landscape(chain)
    parts = landscape.parts(Request(1, 2, 3), World())
    parts.move.use_ladder(np.array([1.0, 2.0, 4.0]))
    for name in ("walkers", "search", "move") if saved else ():
        getattr(parts, name).restore(saved[name])
    return landscape, parts


def sweep(parts, count):
    parts.move.run(Temperatures(parts.walkers.replicas, parts.walkers.rungs), 0, count)


def assert_refused(model, path, damage):
    """A checkpoint is taken up, but not once `damage` has changed the value at `path`."""
    landscape, parts = begin(model)
    sweep(parts, 20)
    saved = {name: getattr(parts, name).save() for name in ("walkers", "search", "move")}
    saved = copy.deepcopy(saved | {"space": landscape.save()})
    assert np.array_equal(begin(model, saved)[1].walkers.states(), parts.walkers.states())
    *folders, name = path.split("/")
    tree = functools.reduce(dict.get, folders, saved)
    tree[name] = damage(tree[name])
    with pytest.raises(ValueError, match=f"damaged: its stored {name}"):
        begin(model, saved)
