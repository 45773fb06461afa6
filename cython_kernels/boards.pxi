# Short messages between the ranks of one node, through memory that they share.
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy


cdef extern from "<sched.h>" nogil:
    int sched_yield()
    enum: ACQUIRE "__ATOMIC_ACQUIRE"
    enum: RELEASE "__ATOMIC_RELEASE"
    int64_t atomic_load "__atomic_load_n"(const int64_t *, int)
    void atomic_store "__atomic_store_n"(int64_t *, int64_t, int)


cdef enum:
    SPINS = 512  # looks before a waiting rank offers its core to the others
    YIELDS = 1024  # offers before it lets MPI finish anything that it has put off


cdef class Board:
    """Every rank posts in turn number 1, 2, ..., and may read its `peers`' posts of that turn.

    `sheets[rank, turn % 2]` holds the turn's number, then the post. So a rank that is one turn
    ahead writes beside what its peers still read. `poke()` calls MPI.
    """
    cdef uint8_t[:, :, ::1] sheets
    cdef const int64_t[::1] peers
    cdef Py_ssize_t rank
    cdef int64_t turn
    cdef object poke

    def __init__(self, sheets, rank, peers, poke):
        self.sheets, self.rank, self.peers, self.poke = sheets, rank, peers, poke

    cdef int post(self, const void *data, Py_ssize_t size) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.peers.shape[0]):
            self.read(self.peers[i])  # so it has done with the sheet that comes next
        self.turn += 1
        cdef int64_t *sheet = <int64_t *>&self.sheets[self.rank, self.turn & 1, 0]
        memcpy(sheet + 1, data, size)
        atomic_store(sheet, self.turn, RELEASE)
        return 0

    cdef const void *read(self, Py_ssize_t rank) except NULL nogil:
        """Wait for a peer's post. It stays until this rank's next."""
        cdef const int64_t *sheet = <int64_t *>&self.sheets[rank, self.turn & 1, 0]
        cdef int64_t looks = 0
        while atomic_load(sheet, ACQUIRE) < self.turn:
            looks += 1
            if looks > SPINS:
                sched_yield()
            if looks % YIELDS == 0:
                with gil:
                    self.poke()
        return sheet + 1

    cdef int add(self, int64_t *values, Py_ssize_t count) except -1 nogil:
        """Sum integers over this rank and its peers, in place."""
        cdef const int64_t *theirs
        cdef Py_ssize_t i, k
        self.post(values, 8 * count)
        for i in range(self.peers.shape[0]):
            theirs = <const int64_t *>self.read(self.peers[i])
            for k in range(count):
                values[k] += theirs[k]
        return 0
