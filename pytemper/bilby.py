"""A sampler for bilby: `bilby.run_sampler(likelihood, priors, sampler="pytemper")`."""

import datetime
import math
import signal
import sys
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from bilby.core.sampler.base_sampler import Sampler, signal_wrapper
from bilby.core.utils import logger, random

from pytemper.api import run
from pytemper.core.arrays import Floats
from pytemper.densities.options import Density
from pytemper.densities.parameters import RESERVED

FEWEST_SAMPLES = 1000  # that thinning leaves


class Pytemper(Sampler):
    """Tempering Monte Carlo, which runs until its draws and its evidence are certified.

    `method`, `ess`, `evaluations`, `chains`, `seed`, `time_limit`, `checkpoint_every` (or
    `check_point_delta_t`) and `progress` are as in `pytemper.run`, and `reject_nan` is as in
    `pytemper.Density`. The run checkpoints to OUTDIR/LABEL_pytemper.h5, and carries on from there
    unless `resume` is false. If it is stopped, the program exits with bilby's `exit_code`.
    """

    sampler_name = "pytemper"
    default_kwargs: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(("method", "ess", "evaluations", "chains", "seed", "time_limit")),
        "checkpoint_every": None,
        "progress": True,
        "reject_nan": False,
        "resume": True,
    }
    _running = False

    def _translate_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        synonyms = {
            "seed": self.sampling_seed_equiv_kwargs,
            "checkpoint_every": self.check_point_equiv_kwargs,
        }
        for name, words in synonyms.items():
            for word in (word for word in words if word in kwargs):
                kwargs[name] = kwargs.pop(word)
        return kwargs

    @classmethod
    def get_expected_outputs(cls, outdir: Any = None, label: Any = None) -> tuple[Any, Any]:
        """The files, and the folders, that a scheduler must carry between machines."""
        return [str(Path(outdir) / f"{label}_pytemper.h5")], []

    def _transform(self, cube: Floats) -> Floats:
        """bilby gives a conditional or joint prior's value as an array of one."""
        return np.hstack(self.prior_transform(cube))

    def _constrained_log_likelihood(self, theta: Floats) -> Any:
        sample = self.parameters | dict(zip(self.search_parameter_keys, theta, strict=True))
        return self.log_likelihood(theta) if self.priors.evaluate_constraints(sample) else -math.inf

    def _density(self, reject_nan: bool) -> Density:
        priors = [self.priors[key] for key in self.search_parameter_keys]
        constrained = bool(self.constraint_parameter_keys)
        return Density(
            self._constrained_log_likelihood if constrained else self.log_likelihood,
            prior_transform=self._transform,
            # bilby allows names, such as "energy", that pytemper keeps for itself.
            names=[f"{key}_" if key in RESERVED else key for key in self.search_parameter_keys],
            periods=[p.maximum - p.minimum if p.boundary == "periodic" else None for p in priors],
            reject_nan=reject_nan,
        )

    @signal_wrapper  # type: ignore[untyped-decorator]
    def run_sampler(self) -> Any:
        options = dict(self.kwargs)
        output = Path(self.get_expected_outputs(self.outdir, self.label)[0][0])
        output.parent.mkdir(parents=True, exist_ok=True)
        if not options.pop("resume"):
            output.unlink(missing_ok=True)
        if options["seed"] is not None:
            random.seed(options["seed"])
        elif not output.exists():
            options["seed"] = int(random.rng.integers(2**32))
        if (self.npool or 1) > 1:
            logger.warning("pytemper does not use npool")
        density = self._density(options.pop("reject_nan"))
        self._running = True
        try:
            found = run(density, output=output, **options)
        finally:
            self._running = False
        if not found.finished:
            logger.info(f"Stopped; the same call carries on from {output}")
            sys.exit(self.exit_code)
        return self._filled_in(found)

    def write_current_state_and_exit(self, signum: Any = None, frame: Any = None) -> None:
        """A run passes SIGINT and SIGTERM on after its checkpoint. An alarm becomes the latter."""
        if self._running and signum == signal.SIGALRM:
            signal.raise_signal(signal.SIGTERM)
        else:
            self._log_interruption(signum)
            sys.exit(self.exit_code)

    def _run_test(self) -> Any:
        self.kwargs["ess"] = 200
        return self.run_sampler()

    def _filled_in(self, found: Any) -> Any:
        """bilby takes samples to be independent, so the draws are thinned to their worth."""
        for doubt in found.doubts:
            logger.warning(f"pytemper does not certify this run: {doubt.message}")
        result, total = self.result, found.log_probs.size
        count = int(min(np.fmax(found.ess.min(), FEWEST_SAMPLES), total))
        picks = np.arange(count) * total // max(count, 1)
        result.samples = found.draws.reshape(total, self.ndim)[picks]
        result.log_likelihood_evaluations = found.log_probs.ravel()[picks]
        result.log_evidence = result.log_evidence_err = math.nan
        if found.log_evidence is not None:
            # Constraints cut the prior down, and bilby's factor normalises it again.
            keys = (*self.search_parameter_keys, *self.fixed_parameter_keys)
            factor = self.priors.normalize_constraint_factor(keys)
            result.log_evidence = found.log_evidence + math.log(factor)
            result.log_evidence_err = found.log_evidence_error
        result.num_likelihood_evaluations = found.evaluations
        result.sampling_time = datetime.timedelta(seconds=found.machine["seconds"])
        result.sampler_kwargs = self.kwargs | {"seed": found.seed, "method": found.job["method"]}
        report = {"equilibrated": found.equilibrated, "ess": float(found.ess.min())}
        result.meta_data = (result.meta_data or {}) | {"pytemper": report}
        return result
