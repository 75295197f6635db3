"""Fitting mass functions to simulations, and comparing them."""
