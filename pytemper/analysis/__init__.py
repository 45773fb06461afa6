"""Error bars, checks of equilibrium, reweighting, scaling, reports and plots. Reads results only."""
