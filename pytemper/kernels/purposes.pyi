from enum import IntEnum

class Purpose(IntEnum):
    BOND = 1
    FIELD = 2
    START = 3
    FLIP = 4
    KEPT_FLIP = 5
    QUENCH = 6
    LEVEL = 7
    SWAP = 8
    CLUSTER = 9
    PROPOSAL = 10
    EXCURSION = 11
    COOL_JUMP = 12
    NOISE = 13
    SCOUT = 15
    QUICK_DRAWS = 16
    METHOD = 17
    EXTRA_MOVE = 18
    TOUR_MOVE = 20
    TOUR_EXCURSION = 21
    TOUR_KICK = 22
    DENSITY_ROUNDS = 30
    PRIOR_ROUNDS = 31
