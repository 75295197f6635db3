"""Linear maps from angular spectra to data."""
