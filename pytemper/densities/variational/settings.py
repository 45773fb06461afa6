"""What a run is asked for, and the sizes that follow from that."""

import math
from dataclasses import dataclass, replace

from pytemper.analysis.chains import USUAL_ESS, log_z_tolerance
from pytemper.densities.variational.search.climbs import step_cost
from pytemper.densities.variational.search.stages import USUAL_STEPS, Effort
from pytemper.densities.variational.target import Target
from pytemper.densities.variational.verdict import Goal

CAP, COSTLY_CAP = 20_000_000, 2_000_000  # evaluations, for up to USUAL_ESS draws of 4 chains
WALKERS, COSTLY_WALKERS = 256, 64  # over 4 chains or fewer
FEWEST_EVALUATIONS = 200  # for each chain
SEARCH_SHARE = 0.4  # the most of a budget that a search may take
MOST_NUMBERS = 2**23  # in a chain's draws, unless the goal needs more


@dataclass(frozen=True)
class Settings:
    seed: int
    chains: int
    ess: float
    evaluations: int | None
    draw_limit: int
    costly: bool  # whether points are evaluated one at a time, in Python
    is_for_prior: bool = False

    def for_prior(self) -> "Settings":
        return replace(self, evaluations=None, is_for_prior=True)

    def goal(self, wants_log_z: bool) -> Goal:
        if self.is_for_prior:
            return Goal(self.ess / 4, log_z_tolerance(self.ess) / 2, True)
        return Goal(self.ess, log_z_tolerance(self.ess), wants_log_z)

    @property
    def budget(self) -> int:
        factor = max(self.ess / USUAL_ESS, self.chains / 16, 1) / (5 if self.is_for_prior else 1)
        return self.evaluations or int(factor * (COSTLY_CAP if self.costly else CAP))

    def walkers(self, left: int) -> int:
        """In each chain. With few evaluations `left` there are fewer, so that each gets far."""
        usual = (COSTLY_WALKERS if self.costly else WALKERS) // min(self.chains, 4)
        usual //= 1 if self.chains < 16 else 2
        return max(min(usual, left // (self.chains * 200)), 2 if self.chains == 1 else 1)

    def trace_limits(self, dim: int, walkers: int, levels: int) -> tuple[int, int]:
        """The most rows of draws, and of log weights, that a chain keeps."""
        draws = 12 * self.ess / self.chains
        if self.evaluations:
            draws = max(draws, min(self.draw_limit, MOST_NUMBERS / (dim + 2)))
        weights = max(64 * self.ess / self.chains, draws) / math.sqrt(levels)
        return max(int(draws / walkers), 32), max(int(weights / walkers), 32)

    def effort(self, target: Target, repeats: int, left: int) -> Effort:
        """Of each chain's search. It doubles with each repeat, and makes up for missing chains."""
        dim, climb = target.dim, USUAL_STEPS * step_cost(target)
        if target.is_dear or self.is_for_prior:
            particles, moves, annealing = 64, min(dim + 1, 20), 8_000 if dim <= 30 else 4_000
            climbing, probes, most_probes = max(800, climb), 512, 1536
        else:
            particles, moves, annealing = 256, min(dim + 1, 40), 80_000
            climbing, probes, most_probes = max(3000, climb), 4096, 400_000
        factor = 2**repeats * math.ceil(4 / self.chains)
        most = int(SEARCH_SHARE * left / self.chains)
        return Effort(
            particles=min(particles * factor, max(most // 128 * 4, 4)),
            moves=moves,
            annealing=min(annealing * factor, most // 2),
            climbing=climbing * factor,
            probes=probes * factor,
            most_probes=most_probes * factor,
            most=most,
        )
