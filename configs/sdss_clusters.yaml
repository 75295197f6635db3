# SDSS redMaPPer cluster counts and weak-lensing masses: Costanzi et al. (2019, arXiv:1810.09456).
# docs/clusters.md lists how this model differs from theirs.
likelihoods:
  - type: clusters
    area_deg2: 10263.04
    z_edges: [0.1, 0.3]
    observable_edges: [20, 27.9, 37.6, 50.3, 69.3, 140]  # Richness.
    counts: [3711, 1788, 978, 476, 223]
    count_errors: [100, 61, 41, 27, 18]
    masses:
      log10_masses: [14.111, 14.263, 14.380, 14.609, 14.928]  # M200m in Msun/h.
      # Statistical and systematic errors in quadrature. Their correlations are not to hand.
      errors: [0.0354, 0.0384, 0.0420, 0.0456, 0.0462]
      assumed_Omega_m: 0.3
      Omega_m_slope: -0.7
    # The priors reach beyond the simulations, where the mass function's stated error grows.
    mass_function: {name: aemulus}
    pivot_mass: 3.0e+14
    n_masses: 80  # Enough for this scatter; the model refuses a grid that is too coarse.

parameters:
  Omega_m: {min: 0.1, max: 0.9}
  ln10As: {min: 1.0, max: 5.5}
  h: {mean: 0.7, std: 0.05, min: 0.59, max: 0.88}
  omega_b: {mean: 0.02208, std: 0.00052, min: 0.020, max: 0.024}
  n_s: {mean: 0.965, std: 0.02}
  m_nu: 0.06
  mor_ln_amplitude: {min: 2.0, max: 5.0}
  mor_slope: {min: 0.5, max: 1.2}
  # Counting the 20 to 30 galaxies of a typical cluster already scatters its richness by 0.2.
  mor_scatter: {min: 0.2, max: 0.6}

sampler: {chains: 4, warmup: 300, draws: 1000, seed: 0}
