"""Stochastic approximation (Zhu). A method is a `Design` of queries and an estimator; `search` runs them all."""
