"""Evaluating a simulator over a design, and storing the samples."""
