# KiDS-1000 cosmic shear: the correlation functions and the priors of Asgari et al. (2021).
# docs/surveys.md lists how this model differs from theirs.
likelihoods:
  - {type: two_point, survey: kids1000, nonlinear: hmcode2020_feedback}

parameters:
  S8: {min: 0.1, max: 1.3}
  omega_cdm: {min: 0.051, max: 0.255}
  omega_b: {min: 0.019, max: 0.026}
  h: {min: 0.64, max: 0.82}
  n_s: {min: 0.84, max: 1.1}
  m_nu: 0.06
  log10_T_agn: {min: 7.3, max: 8.0}
  A_IA: {min: -6, max: 6}
  # The shear calibration is already applied, and its error is in the covariance.

# From the self-organising map of Hildebrandt et al. (2021).
correlated_priors:
  - mean: {dz_source_1: 0.0, dz_source_2: -0.002, dz_source_3: -0.013, dz_source_4: -0.011, dz_source_5: 0.006}
    covariance:
      - [1.1201e-04, 2.5999e-05, 1.5616e-05, 5.5821e-07, 6.2218e-06]
      - [2.5999e-05, 1.2780e-04, 4.0808e-05, -1.6917e-05, -2.1404e-06]
      - [1.5616e-05, 4.0808e-05, 1.3808e-04, -1.1392e-05, 5.2503e-06]
      - [5.5821e-07, -1.6917e-05, -1.1392e-05, 7.5510e-05, 3.0536e-05]
      - [6.2218e-06, -2.1404e-06, 5.2503e-06, 3.0536e-05, 9.4960e-05]

sampler: {chains: 4, warmup: 250, draws: 1000, target_acceptance: 0.9}
plot: [Omega_m, sigma8, S8, A_IA]
