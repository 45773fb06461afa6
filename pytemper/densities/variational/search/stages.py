"""One chain's search for modes, which shares nothing with the other chains'.

It anneals from the origin, and then climbs from three kinds of point in turn: annealed ones,
random draws from the origin, and probes that are higher than the known peaks explain. A point
needs no climb if a known peak explains it, and the density rises all the way there.
"""

from dataclasses import dataclass, field

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.numerics import spread
from pytemper.densities.variational.flows.layers import Affine
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.search import tails
from pytemper.densities.variational.search.annealing import Annealing
from pytemper.densities.variational.search.climbs import Climbs, step_cost
from pytemper.densities.variational.search.origin import Origin
from pytemper.densities.variational.search.peaks import (
    PATH,
    WEIGHING_DRAWS,
    WEIGHINGS,
    WEIGHTY,
    Peak,
    explain,
    heaviest,
    is_known,
    leads_uphill,
)
from pytemper.densities.variational.search.probes import FEWEST_RUGGED, Prober, probes_wanted
from pytemper.densities.variational.target import Target

PROBE_BATCH = 4096
USUAL_STEPS, MOST_STEPS = 8, 40  # of a climb
FLOOR_DROP = 1000.0  # nats below all else, at which a constant stands for minus infinity
MOST_PROBINGS = 3
MOST_PEAKS = 256


@dataclass
class Effort(Record):
    """The size of one chain's search. All but the first two are evaluations."""

    particles: int
    moves: int  # for each particle at each temperature
    annealing: int
    climbing: int  # for each kind of start; finding a weighty peak earns more
    probes: int
    most_probes: int  # where peaks are many or narrow
    most: int


@dataclass
class Leads(Record):
    """Points that wait for a climb, the most promising first."""

    points: Floats
    heights: Floats
    tested: Ints  # the peak to which each was last found not to lead, or -1
    places: Ints  # in the original order

    @staticmethod
    def of(points: Floats, heights: Floats) -> "Leads":
        leads = Leads(points, heights, np.full(len(points), -1), np.arange(len(points)))
        return leads.take(heights > -np.inf)

    def take(self, rows: Array | slice) -> "Leads":
        return Leads(self.points[rows], self.heights[rows], self.tested[rows], self.places[rows])


@dataclass
class Search(Record):
    effort: Effort
    draws: Floats  # from the origin, those with any density
    values: Floats  # [(log origin, log ratio), draw]
    # In order: "draw", "anneal", climbs from "annealed" and from "random" points, "probe", climbs
    # from "probed" points, "tails" and "done".
    stage: str = "draw"
    spent: int = 0
    tried: int = 0  # draws from the origin
    annealing: Annealing | None = None
    chilled: Annealing | None = None
    leads: Leads | None = None
    climbs: Climbs | None = None
    allowance: int = 0  # for climbs from the present leads
    wave: int = 1  # climbs to start together
    probings: int = 0
    probed: int = 0  # points, in the last of those
    has_new_mode: bool = False  # whether the present leads gave a weighty peak, among few
    surveyed: int = 0  # draws from the origin whose peaks are known
    diverges: bool = False
    peaks: list[Peak] = field(default_factory=list)

    @staticmethod
    def begin(effort: Effort, dim: int) -> "Search":
        return Search(effort, np.empty((0, dim)), np.empty((2, 0)))

    @property
    def done(self) -> bool:
        return self.stage == "done"

    @property
    def _left(self) -> int:
        return self.effort.most - self.spent

    def step(self, rng: np.random.Generator, origin: Origin) -> None:
        target = origin.target
        before, climbing = target.evaluations, self.stage not in ("draw", "anneal", "probe")
        if self.stage == "draw":
            self._draw(rng, origin)
        elif self.stage == "anneal":
            self._anneal(rng, origin)
        elif self.stage == "tails":
            self._look_at_tails(target)
        elif self.stage == "probe":
            self._probe(rng, origin)
        elif self.climbs is not None:
            self._climb(rng, target)
        elif not self._start_climbs(target):
            self._next_leads()
        self.spent += target.evaluations - before
        self.allowance -= (target.evaluations - before) * climbing

    def _draw(self, rng: np.random.Generator, origin: Origin) -> None:
        """Draw until enough points are above the lowest value, which may be a floor."""
        size, target = self.effort.particles, origin.target
        count = size * int(np.clip(self.tried // (4 * size), 4, 16))
        x = origin.draw(rng, count)
        values = np.array(origin.evaluate(x))
        alive = values.sum(0) > -np.inf
        self.tried += count
        self.draws = np.vstack([self.draws, x[alive]])
        self.values = np.hstack([self.values, values[:, alive]])
        ratios = self.values[1]
        above = ratios > (ratios.min() if len(ratios) == self.tried else -np.inf)
        limit = self.effort.annealing // 3
        if not len(ratios) and target.start is None:  # there is nothing else to go on
            limit = min(4 * self.effort.annealing, self.effort.most)
        if above.sum() < size / 4 and 2 * target.cost(self.tried) < limit:
            return
        if 0 < above.sum() < len(ratios) / 4 and ratios[above].min() - ratios.min() > FLOOR_DROP:
            self.draws, self.values = self.draws[above], self.values[:, above]
        self.stage = "anneal"
        if len(self.draws):
            self.annealing = Annealing.begin(rng, origin, self.draws, self.values, self.tried)
            self.draws, self.values = self.draws[:size], self.values[:, :size]
        elif target.start is not None:
            x = target.start[None]
            self.annealing = Annealing.begin(rng, origin, x, np.array(origin.evaluate(x)), 1)
            self.annealing.log_z = -np.inf
        else:
            self.stage = "done"

    def _anneal(self, rng: np.random.Generator, origin: Origin) -> None:
        annealing, target = self.annealing, origin.target
        assert annealing is not None
        if annealing.beta < 1:
            allowance = min(self.effort.annealing + self.tried - self.spent, self._left)
            annealing.cool(rng, origin, self.effort.particles, self.effort.moves, allowance)
            return
        count = max(self.effort.particles // 8, 2)
        self.chilled = chilled = self.chilled or annealing.chilled(4 * count)
        if chilled.beta < chilled.last_beta:
            allowance = min(self.effort.annealing * 5 // 4 + self.tried - self.spent, self._left)
            chilled.cool(rng, origin, count, 2 * self.effort.moves, allowance)
            return
        starts = [each.points[[each.log_densities.argmax()]] for each in (chilled, annealing)]
        starts += [] if target.start is None else [target.start[None]]
        starts += [annealing.points[:count], rng.permutation(annealing.trail)[:count]]
        x = np.vstack(starts)
        if target.cost(len(x)) > self._left:
            self.stage = "done"
            return
        self._follow("annealed", Leads.of(x, target.log_density(x)))

    def _follow(self, stage: str, leads: Leads) -> None:
        self.stage, self.leads, self.allowance = stage, leads, self.effort.climbing
        self.wave, self.has_new_mode = 2 if self.peaks else 1, False
        self.probings += stage == "probe"

    def _next_leads(self) -> None:
        assert self.leads is not None
        if self.stage == "annealed":
            self._follow("random", Leads.of(self.draws, self.values.sum(0)))
        elif self.stage == "random":
            self.surveyed += int(self.leads.places.min(initial=len(self.draws)))
            self._follow("probe" if self.peaks else "tails", self.leads.take(slice(0)))
        elif self.has_new_mode and self.probings < MOST_PROBINGS:
            # The leads were crowded with that mode's points, which may have hidden another's.
            self.probed = 0
            self._follow("probe", self.leads.take(slice(0)))
        else:
            self.stage = "tails"

    def _look_at_tails(self, target: Target) -> None:
        assert self.annealing is not None
        if tails.most_evaluations(target) <= self._left:
            peak = max(self.peaks, key=lambda peak: peak.height, default=None)
            self.diverges = tails.diverges(target, self.annealing.points, peak)
        self.stage = "done"

    def _probe(self, rng: np.random.Generator, origin: Origin) -> None:
        """Keep the highest of the probes that the known peaks do not explain."""
        assert self.annealing is not None
        assert self.leads is not None
        target, scale = origin.target, spread(self.annealing.trail)
        wanted = probes_wanted(
            target.support, self.peaks, scale, self.effort.probes, self.effort.most_probes
        )
        count = min(PROBE_BATCH, wanted - self.probed, (self._left - self.effort.climbing) // 2)
        if count < 32:
            self._follow("probed", self.leads)
            return
        x, heights = Prober(origin, self.peaks, self.annealing.trail).probe(rng, count)
        kept = self.effort.particles // 2
        rows = np.flatnonzero(heights > self.leads.heights[kept - 1 :].max(initial=-np.inf))
        rows = rows[explain(target.support, self.peaks, x[rows], heights[rows])[1]]
        x = np.vstack([self.leads.points, x[rows]])
        heights = np.append(self.leads.heights, heights[rows])
        best = np.argsort(-heights, kind="stable")[:kept]
        self.leads = Leads.of(x[best], heights[best])
        self.probed += count

    def _start_climbs(self, target: Target) -> bool:
        """Drop the leads that go to known peaks, and climb from the next. False if none can."""
        leads, cost = self.leads, USUAL_STEPS * step_cost(target)
        assert leads is not None
        assert self.annealing is not None
        if self.peaks and len(leads.points):
            nearest, is_high = explain(target.support, self.peaks, leads.points, leads.heights)
            most = max(min(self.allowance, self._left // 2 - 16), 0) // len(PATH)
            rows = np.flatnonzero(nearest != leads.tested)[: min(most, 64)]
            if len(rows):
                peaks = [self.peaks[k] for k in nearest[rows]]
                uphill = np.zeros(len(nearest), bool)
                uphill[rows] = leads_uphill(target, leads.points[rows], leads.heights[rows], peaks)
                leads.tested[rows] = nearest[rows]
                # A point that is higher than explained may yet be another's, but can wait.
                order = np.append(np.flatnonzero(~uphill), np.flatnonzero(uphill & is_high))
                self.leads = leads = leads.take(np.sort(order) if self.stage == "random" else order)
                if (leads.tested[: self.wave] < 0).any():
                    return True
        affordable = (self.allowance + cost) // (3 * cost // 2)  # as climbs often take longer
        count = min(self.wave, len(leads.points), affordable, self._left // cost)
        if count <= 0 or len(self.peaks) >= MOST_PEAKS:
            return False
        scale = spread(self.annealing.points) / 3
        scale = np.minimum(scale, (target.support.high - target.support.low) / 10)
        self.climbs = Climbs.begin(leads.points[:count], leads.heights[:count], scale)
        self.leads, self.wave = leads.take(slice(count, None)), min(4 * self.wave, 32)
        return True

    def _climb(self, rng: np.random.Generator, target: Target) -> None:
        climbs, support = self.climbs, target.support
        assert climbs is not None
        if 1.5 * len(climbs.points) * (step_cost(target) + WEIGHINGS * WEIGHING_DRAWS) > self._left:
            self.climbs, self.stage = None, "done"
            return
        before = climbs.heights
        ended = climbs.step(target)
        is_late = climbs.steps >= (MOST_STEPS if self.allowance > 0 else 2 * USUAL_STEPS)
        # A climb that still gains much is running down a neck, where there is no peak.
        lost = climbs.collapsed | (is_late & (climbs.heights - before > 1))
        ended |= is_late
        self.surveyed -= int(lost.sum()) * (self.stage == "random")
        known = is_known(support, self.peaks, climbs.points, climbs.heights)
        known |= lost
        for k in np.flatnonzero(ended & ~known):
            if known[k]:
                continue
            log_det = float(np.linalg.slogdet(climbs.whiteners[k])[1])
            shape = Affine(climbs.points[k], climbs.roots[k], climbs.whiteners[k], log_det)
            peak = Peak.weighed(rng, target, shape, float(climbs.heights[k]))
            self.peaks.append(peak)
            known |= is_known(support, [peak], climbs.points, climbs.heights)
            if self._is_weighty(peak):
                self.allowance += 2 * climbs.steps * step_cost(target)
                self.has_new_mode = len(self.peaks) < FEWEST_RUGGED
        going = ~(ended | known)
        self.climbs = climbs.take(going) if going.any() else None

    def _is_weighty(self, peak: Peak) -> bool:
        assert self.annealing is not None
        heaviest_mass = max(heaviest(self.peaks, 0)[0].log_mass, self.annealing.log_z)
        return peak.log_mass > heaviest_mass - WEIGHTY
