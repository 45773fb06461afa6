# What a model gives the methods, and the loop that joins the two.
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef class Walkers:
    """The states of a model that one run moves.

    Each of `chains` independent copies of the method holds `rungs` walkers: one, or one for
    every level. A (chain, rung) pair is a slot, and has one temperature. Each slot holds
    `samples` independent systems, which are numbers `first_sample` onwards of all ranks' samples.
    """
    cdef readonly Py_ssize_t chains, rungs, samples, first_sample
    cdef readonly uint64_t seed
    cdef readonly int32_t[:, ::1] level  # [chain, rung], 0 being the coldest
    cdef readonly double[:, ::1] beta  # [chain, rung]
    cdef readonly double[:, :, ::1] energy  # [chain, rung, sample], as of the last `tally`

    def __init__(self, seed, chains, rungs, samples, first_sample):
        self.seed, self.chains, self.rungs = seed, chains, rungs
        self.samples, self.first_sample = samples, first_sample
        self.level = np.tile(np.arange(rungs, dtype=np.int32), (chains, 1))
        self.beta = np.ones((chains, rungs))
        self.energy = np.zeros((chains, rungs, samples))

    cdef int sweep(self, int64_t start, int64_t stop) except -1 nogil:
        """Run sweeps number `start` to `stop` - 1 of every walker at its slot's `beta`."""
        raise NotImplementedError

    cdef int tally(self, bint observing) except -1 nogil:
        """Bring `energy` and the best state up to date; if `observing`, all that is measured."""
        raise NotImplementedError

    cdef void observe(self, Recorder recorder) noexcept nogil:
        """Add the model's own observables, as of the last `tally`, to `recorder`."""

    cdef void exchange(self, const uint8_t *swapped) noexcept nogil:
        """Swap the walkers of rungs r and r + 1 wherever swapped[chain, r, sample] is 1."""

    cdef int mix(self, int64_t sweep) except -1 nogil:
        """Make a move that keeps the summed energy of chains 2k and 2k + 1, rung by rung."""
        raise NotImplementedError

    cdef void stash(self) noexcept nogil:
        """Remember every walker."""

    cdef void unstash(self, Py_ssize_t chain) noexcept nogil:
        """Put back one chain's walkers as they were stashed."""

    cdef int excursion(self, int64_t number) except -1 nogil:
        """A sweep that is not one of the run's own. Rung 0 takes its moves in the reverse order."""
        raise NotImplementedError

    def refresh(self):
        """Bring `energy` and the best state up to date."""
        with nogil:
            self.tally(False)


cdef inline int64_t next_multiple(int64_t sweep, int64_t every) noexcept nogil:
    return sweep + every - sweep % every


def advance(Walkers walkers, Rule rule, Recorder recorder, int64_t sweep, int64_t stop):
    """Sweep, measure and move until `stop`, or until the rule pauses; return the sweep reached."""
    cdef int64_t measure = next_multiple(sweep, recorder.every)
    cdef int64_t move = next_multiple(sweep, rule.every)
    cdef int64_t until
    rule.paused = False
    with nogil:
        while sweep < stop and not rule.paused:
            until = min(stop, measure, move)
            rule.place(walkers, sweep)
            walkers.sweep(sweep, until)
            sweep = until
            if sweep == move:
                rule.prepare(walkers, sweep)
            if sweep == measure or (sweep == move and rule.reads_energy):
                walkers.tally(sweep == measure)
            if sweep == measure:
                recorder.record(walkers, sweep)
                measure += recorder.every
            if sweep == move:
                rule.move(walkers, sweep)
                move += rule.every
    return sweep


def cool(Walkers walkers, const double[::1] betas):
    """A sweep of all walkers at each of `betas`, with no measurements."""
    cdef Py_ssize_t sweep, slot
    cdef double *beta = &walkers.beta[0, 0]
    with nogil:
        for sweep in range(betas.shape[0]):
            for slot in range(walkers.chains * walkers.rungs):
                beta[slot] = betas[sweep]
            walkers.sweep(sweep, sweep + 1)
