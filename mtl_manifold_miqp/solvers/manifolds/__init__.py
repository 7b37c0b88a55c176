"""Manifolds of task weights, and the algorithms that fit tasks to them."""
