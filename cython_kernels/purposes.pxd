cpdef enum Purpose:
    # Each use of random numbers has its own stream. All values are below PART in streams.pxd.
    # The first two define a seed's disorder, and so may never change.
    BOND = 1
    FIELD = 2
    START = 3  # initial states
    FLIP = 4  # a Metropolis sweep of spins
    KEPT_FLIP = 5  # seeds the streams that a lattice keeps for many sweeps
    QUENCH = 6
    LEVEL = 7  # simulated tempering's step along the ladder
    SWAP = 8  # parallel tempering's swaps
    CLUSTER = 9
    PROPOSAL = 10  # a sweep of anything but spins and tours
    EXCURSION = 11  # the sweeps within a cool-walking jump
    COOL_JUMP = 12  # whether such a jump starts, where it stops, and whether it is accepted
    NOISE = 13  # the table of thresholds in a graph's search
    SCOUT = 15  # a first look at the scale of the energy, or a search for modes
    QUICK_DRAWS = 16
    METHOD = 17  # for methods that are written in Python
    EXTRA_MOVE = 18  # for a job's extra moves
    TOUR_MOVE = 20
    TOUR_EXCURSION = 21
    TOUR_KICK = 22
    DENSITY_ROUNDS = 30  # all steps of variational tempering
    PRIOR_ROUNDS = 31  # the same, while it samples the prior alone
