"""The draws of a density's chains, and their diagnostics."""

from functools import cached_property
from typing import Any

import numpy as np

from pytemper.analysis import chains
from pytemper.core.arrays import Floats
from pytemper.densities.coordinates import Coordinates
from pytemper.densities.sameness import one_function
from pytemper.results import ChainsResult, Result
from pytemper.storage.tree import Tree

BURN_IN = 0.1  # of the draws
MOST_JUDGED = 2**23  # numbers; R-hat and the effective size are of draws thinned to so many
DIAGNOSTICS = ("r_hat", "ess", "tail_ess")


class DrawsResult(ChainsResult):
    """The part of a density's result that its draws give."""

    @property
    def names(self) -> list[str]:
        return self.job["model"]["names"]

    @property
    def _column_names(self) -> list[str]:
        return [*self.names, *(self.job["model"].get("derived") or ())]

    @cached_property
    def _coordinates(self) -> Coordinates:
        return Coordinates.recorded(self.job["model"])

    def _burn_in(self, chain: Result) -> float:
        """The sweep after which a chain's draws count."""
        return chain.tuned_at + BURN_IN * max(chain.sweeps - chain.tuned_at, 0)

    def _kept_rows(self, chain: Result, sampled: bool) -> Floats:
        """A chain's draws after its burn-in, in sampled coordinates or as the user's columns."""
        space = chain._part("space")
        rows = np.asarray(space["draws"]) if sampled else users_draws(space)
        return rows[np.searchsorted(rows[:, 0], self._burn_in(chain), "right") :]

    @cached_property
    def _draws_per_chain(self) -> int:
        return min((len(self._kept_rows(chain, True)) for chain in self._chains), default=0)

    def _even_rows(self, count: int, sampled: bool = False) -> Floats:
        """[chain, draw, (log density, *point)]: `count` evenly spaced draws of each chain."""
        names = self._coordinates.names if sampled else self._column_names
        picked = np.empty((len(self._chains), count, 1 + len(names)))
        for chain, own in zip(self._chains, picked, strict=True):
            rows = self._kept_rows(chain, sampled)
            by_walker = np.argsort(rows[:, 1].astype(np.uint16), kind="stable")
            own[:] = rows[by_walker[np.arange(count) * len(rows) // max(count, 1)], 2:]
        return picked

    @cached_property
    def _rows(self) -> Floats:
        return self._even_rows(self._draws_per_chain)

    @property
    def draws(self) -> Floats:
        """[chain, draw, parameter] at T = 1, or else at the coldest level, after tuning.

        Where a chain has several walkers at that temperature, each one's draws follow the last's.
        """
        return self._rows[..., 1 : 1 + len(self.names)]

    @property
    def _derived(self) -> Floats:
        return self._rows[..., 1 + len(self.names) :]

    @property
    def derived(self) -> dict[str, Floats]:
        """By name, [chain, draw]: the values that `log_prob` returned beside each of `draws`."""
        names = self._column_names[len(self.names) :]
        return dict(zip(names, self._derived.transpose(2, 0, 1), strict=True)) if names else {}

    @property
    def columns(self) -> dict[str, Floats]:
        """By name, [chain, draw]: the draws of each parameter, then of each derived value."""
        return dict(zip(self.names, np.moveaxis(self.draws, 2, 0), strict=True)) | self.derived

    @property
    def log_probs(self) -> Floats:
        """[chain, draw]: the log density, with any log prior."""
        return self._rows[..., 0]

    @property
    def _walkers_per_chain(self) -> int | None:
        """If each chain's draws are those of so many independent walkers."""
        return None

    @property
    def _most_judged(self) -> int:
        """Draws of each chain."""
        return max(MOST_JUDGED // max(len(self._chains) * len(self.names), 1), 256)

    @cached_property
    def _diagnostics(self) -> Floats:
        if self._recorded:
            kept = [self._recorded.get(key, self._recorded["ess"]) for key in DIAGNOSTICS]
            return np.array(kept)
        if self._draws_per_chain > (most := self._most_judged):
            return chains.diagnose(self._even_rows(most)[..., 1 : 1 + len(self.names)])
        return chains.diagnose(self.draws, self._walkers_per_chain)

    @property
    def r_hat(self) -> Floats:
        """For each parameter: near 1 if the halves of all chains agree in location and scale."""
        return self._diagnostics[0]

    @property
    def ess(self) -> Floats:
        """For each parameter, the effective sample size in the bulk of its distribution."""
        return self._diagnostics[1]

    @property
    def tail_ess(self) -> Floats:
        """For each parameter, the lesser effective sample size of its 5% and 95% quantiles."""
        return self._diagnostics[2]

    def to_arviz(self) -> Any:
        """The draws, for ArviZ. Needs the arviz extra."""
        import arviz

        groups = {
            "posterior": self.columns,
            "sample_stats": {"lp": self.log_probs},
        }
        convert: Any = arviz.from_dict
        return convert(**groups) if arviz.__version__.startswith("0.") else convert(groups)

    def _measured_alike(self, other: Any) -> bool:
        if not super()._measured_alike(other):
            return False
        if any(not run.started or run.tuning or run.is_search for run in (self, other)):
            return True
        ours, theirs = (run._even_rows(run._draws_per_chain, True) for run in (self, other))
        return one_function(np.vstack(list(ours)), np.vstack(list(theirs)))


def users_draws(space: Tree) -> Floats:
    """A chain's stored draws, with the user's columns in place of sampled coordinates."""
    rows = np.asarray(space["draws"])
    return np.hstack([rows[:, :3], space["columns"]]) if "columns" in space else rows
