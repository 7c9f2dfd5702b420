"""Exponential families: their samples and their sufficient statistics."""
