"""The search for modes, by annealing, climbs and probes."""
