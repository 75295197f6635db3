"""The line-of-sight integrals from tracers and P(k, z) to angular spectra."""
