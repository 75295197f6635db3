"""Atomic writes, tables, data sets, checkpoints and the model file."""
