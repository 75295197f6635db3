"""The covariance of two-point data vectors."""
