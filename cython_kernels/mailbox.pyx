"""Short messages between the ranks of one node, through memory that they share."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy


cdef extern from "<sched.h>" nogil:
    int sched_yield()
    enum: ACQUIRE "__ATOMIC_ACQUIRE"
    enum: RELEASE "__ATOMIC_RELEASE"
    int64_t atomic_load "__atomic_load_n"(const int64_t *, int)
    void atomic_store "__atomic_store_n"(int64_t *, int64_t, int)


cdef enum:
    BUSY_POLLS = 512  # before a waiting rank starts to yield its core
    POLLS_PER_MPI_CALL = 1024  # MPI makes progress on other messages only when it is called


cdef class SharedMailbox:
    """All ranks post a message in turn 1, 2, ..., and each may read its `peers`' of that turn.

    `buffers[rank, turn % 2]` holds the turn's number, then the message. With two buffers, a rank
    that is one turn ahead does not overwrite what its peers still read. `poll()` calls MPI.
    """

    def __init__(self, buffers, rank, peers, poll):
        self.buffers, self.rank, self.peers, self.poll = buffers, rank, peers, poll

    cdef int post(self, const void *data, Py_ssize_t size) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.peers.shape[0]):
            self.read(self.peers[i])  # it has then finished reading the buffer that is next
        self.turn += 1
        cdef int64_t *buffer = <int64_t *>&self.buffers[self.rank, self.turn & 1, 0]
        memcpy(buffer + 1, data, size)
        atomic_store(buffer, self.turn, RELEASE)
        return 0

    cdef const void *read(self, Py_ssize_t rank) except NULL nogil:
        """Wait for a peer's message. It stays until this rank posts again."""
        cdef const int64_t *buffer = <int64_t *>&self.buffers[rank, self.turn & 1, 0]
        cdef int64_t polls = 0
        while atomic_load(buffer, ACQUIRE) < self.turn:
            polls += 1
            if polls > BUSY_POLLS:
                sched_yield()
            if polls % POLLS_PER_MPI_CALL == 0:
                with gil:
                    self.poll()
        return buffer + 1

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
