"""Halo mass functions and their errors."""
