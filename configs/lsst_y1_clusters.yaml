# A forecast of LSST-Y1 cluster counts and lensing masses, with the mass function's error.
# For a Fisher matrix add: --set method=fisher
# Without that error add:  --set likelihoods.0.mass_function_error=ignore
likelihoods:
  - type: clusters
    area_deg2: 12300
    z_edges: [0.2, 0.4, 0.6, 0.8, 1.0]
    observable_edges: [20, 30, 45, 70, 120, 220]  # Richness.
    masses:
      # Illustrative: 2% to 5% of noise in each bin, and a calibration of 1% that all share.
      errors: [&errors [0.01, 0.01, 0.01, 0.012, 0.02], *errors, *errors, *errors]
      shared_errors: [&shared [0.0043, 0.0043, 0.0043, 0.0043, 0.0043], *shared, *shared, *shared]
    mass_function: {name: aemulus}
    mass_function_error: marginalise
    pivot_z: 0.6
    n_masses: 80

parameters:
  Omega_m: {min: 0.2, max: 0.45}
  sigma8: {min: 0.65, max: 1.0}
  w0: {min: -1.5, max: -0.6}
  h: {mean: 0.6732, std: 0.02}
  omega_b: {mean: 0.02234, std: 0.00052}
  n_s: {mean: 0.9649, std: 0.01}
  mor_ln_amplitude: {min: 3.0, max: 4.2}
  mor_slope: {min: 0.6, max: 1.0}
  mor_scatter: {mean: 0.3, std: 0.03, min: 0.18, max: 0.42}
  mor_z_slope: {min: -1, max: 1}

fiducial:
  {Omega_m: 0.3166, sigma8: 0.812, w0: -1, h: 0.6732, omega_b: 0.02234, n_s: 0.9649,
   mor_ln_amplitude: 3.6, mor_slope: 0.75, mor_scatter: 0.3, mor_z_slope: 0}

sampler: {chains: 4, warmup: 250, draws: 500}
plot: [Omega_m, sigma8, w0, mor_ln_amplitude]
