"""Cluster counts and their covariance."""
