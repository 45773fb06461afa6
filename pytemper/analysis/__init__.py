"""Error bars, checks of equilibrium, reweighting and scaling, from arrays of results."""
