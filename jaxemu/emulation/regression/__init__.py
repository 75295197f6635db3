"""Principal components, polynomials, Gaussian processes and networks."""
