"""Linear and nonlinear matter power spectra."""
