"""Constraints, compilation, batching, precision and splines."""
