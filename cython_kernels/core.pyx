"""The interfaces of all kernels, and the loop that joins them. No vector types appear here."""
import numpy as np

from libc.stdint cimport int64_t, uint8_t


cdef int refuse(object part, str what) except -1:
    raise ValueError(f"{type(part).__name__} cannot {what}")


cdef class Walkers:
    """The states of a model that one run moves, and their energies.

    Each of `replicas` copies of the method holds `rungs` walkers: one, or one for every level. A
    (replica, rung) pair is a slot, and has one temperature. Each slot holds `samples` independent
    systems, which are numbers `first_sample` onwards of all ranks' samples.
    """

    def __init__(self, seed, replicas, rungs, samples=1, first_sample=0):
        self.seed, self.replicas, self.rungs = seed, replicas, rungs
        self.samples, self.first_sample = samples, first_sample
        self.energy = np.zeros((replicas, rungs, samples))

    cdef int update_energies(self) except -1 nogil:
        """Bring `energy` and the best state up to date."""
        with gil:
            return refuse(self, "give energies")

    cdef int exchange(self, const uint8_t *swapped) except -1 nogil:
        """Swap the walkers of rungs r and r + 1 wherever swapped[replica, r, sample] is 1."""
        with gil:
            return refuse(self, "swap states between temperatures")

    cdef int stash(self) except -1 nogil:
        """Remember every walker."""
        with gil:
            return refuse(self, "stash states")

    cdef int unstash(self, Py_ssize_t replica) except -1 nogil:
        """Put back one replica's walkers as they were stashed."""
        with gil:
            return refuse(self, "stash states")

    def energies(self):
        """The [replica, rung, sample] energies. It also brings the best state up to date."""
        with nogil:
            self.update_energies()
        return np.array(self.energy)

    def swap(self, swapped):
        """Swap the walkers of rungs r and r + 1 wherever swapped[replica, r, sample] is true."""
        flags = np.ascontiguousarray(np.broadcast_to(swapped, np.shape(self.energy)), bool)
        if flags[:, self.rungs - 1].any() or (flags[:, 1:] & flags[:, :self.rungs - 1]).any():
            raise ValueError("swaps must be of separate pairs of neighbouring rungs")
        cdef const uint8_t[:, :, ::1] bytes_ = flags.view(np.uint8)
        self.exchange(&bytes_[0, 0, 0])


cdef class Temperatures:
    """Each slot's level on the ladder, and its inverse temperature. Rung r starts at level r."""

    def __init__(self, replicas, rungs, beta=1.0):
        self.level = np.tile(np.arange(rungs, dtype=np.int32), (replicas, 1))
        self.beta = np.full((replicas, rungs), beta)


cdef class Move:
    """A move that is bound to its walkers. It keeps the Boltzmann distribution of each slot."""

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        """Make sweeps number `start` to `stop` - 1 of every walker, at its slot's beta."""
        with gil:
            return refuse(self, "sweep")

    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil:
        """A sweep within a cool-walking jump: for rung 0, the time reverse of rung 1's."""
        with gil:
            return refuse(self, "be reversed, as cool walking needs")

    def run(self, Temperatures slots not None, int64_t start, int64_t stop):
        """Make sweeps number `start` to `stop` - 1."""
        with nogil:
            self.sweep(slots, start, stop)

    def anneal(self, Temperatures slots not None, const double[::1] betas):
        """Make one sweep of all walkers at each of `betas`, with no measurements."""
        cdef Py_ssize_t sweep
        with nogil:
            for sweep in range(betas.shape[0]):
                slots.beta[:, :] = betas[sweep]
                self.sweep(slots, sweep, sweep + 1)


cdef class MovePair(Move):
    """In each sweep, one move and then another. An excursion makes only the first."""
    cdef Move first, second

    def __init__(self, Move first not None, Move second not None):
        self.first, self.second = first, second

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        cdef int64_t sweep
        for sweep in range(start, stop):
            self.first.sweep(slots, sweep, sweep + 1)
            self.second.sweep(slots, sweep, sweep + 1)
        return 0

    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil:
        return self.first.excursion(slots, number)


cdef class Observable:
    """Measures its walkers, with a column of sums for each of `names`. This one has none."""

    def __init__(self, names=(), histogram_bins=0):
        self.names, self.columns, self.histogram_bins = tuple(names), len(names), histogram_bins

    cdef int measure(self, Temperatures slots, Sums sums) except -1 nogil:
        """Add each walker's values at its level. The walkers' energies are up to date."""
        if self.columns:
            with gil:
                return refuse(self, "measure")
        return 0


cdef class ObservablePair(Observable):
    """The columns of one observable, then those of another. At most one has a histogram."""
    cdef Observable first, second
    cdef Py_ssize_t offset

    def __init__(self, Observable first not None, Observable second not None, samples):
        if first.histogram_bins and second.histogram_bins:
            raise ValueError("only one observable may have a histogram")
        super().__init__(first.names + second.names, first.histogram_bins + second.histogram_bins)
        self.first, self.second, self.offset = first, second, first.columns * samples

    cdef int measure(self, Temperatures slots, Sums sums) except -1 nogil:
        self.first.measure(slots, sums)
        sums.values += self.offset
        return self.second.measure(slots, sums)


cdef class Rule:
    """How a method moves temperatures, every `every` sweeps. This one keeps level l at betas[l]."""

    def __init__(self, betas, every=1 << 60):
        self.betas, self.every = betas, every

    cdef void place(self, Temperatures slots, int64_t sweep) noexcept nogil:
        """Set each slot's beta for the sweeps from `sweep` to the next step."""
        cdef Py_ssize_t replica, rung
        for replica in range(slots.level.shape[0]):
            for rung in range(slots.level.shape[1]):
                slots.beta[replica, rung] = self.betas[slots.level[replica, rung]]

    cdef int prepare(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        """Change the walkers just before their energies are read for a step."""
        return 0

    cdef int step(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        """Move temperatures between walkers, or walkers between temperatures."""
        return 0


cdef class Recorder:
    """Takes a measurement every `every` sweeps."""

    cdef int record(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        with gil:
            return refuse(self, "record")


cdef inline int64_t next_multiple(int64_t sweep, int64_t every) noexcept nogil:
    return sweep + every - sweep % every


def advance(Walkers walkers not None, Temperatures slots not None, Move move not None,
            Rule rule not None, Recorder recorder not None, int64_t sweep, int64_t stop):
    """Sweep, measure and step until `stop`, or until the rule pauses; return the sweep reached."""
    cdef int64_t measure = next_multiple(sweep, recorder.every)
    cdef int64_t step = next_multiple(sweep, rule.every)
    cdef int64_t until
    rule.paused = False
    with nogil:
        while sweep < stop and not rule.paused:
            until = min(stop, measure, step)
            rule.place(slots, sweep)
            move.sweep(slots, sweep, until)
            sweep = until
            if sweep == step:
                rule.prepare(walkers, slots, sweep)
            if sweep == measure or (sweep == step and rule.reads_energy):
                walkers.update_energies()
            if sweep == measure:
                recorder.record(walkers, slots, sweep)
                measure += recorder.every
            if sweep == step:
                rule.step(walkers, slots, sweep)
                step += rule.every
    return sweep
