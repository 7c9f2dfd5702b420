"""Spending a study's budget: a lone worker, or a pool of Ray actors. Only the modules that need Ray import it."""
