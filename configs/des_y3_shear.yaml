# DES Y3 cosmic shear, with the fiducial scale cuts and the priors of Amon et al. (2022) and Secco,
# Samuroff et al. (2022). docs/surveys.md lists how this model differs from theirs.
likelihoods:
  - {type: two_point, survey: des_y3, nonlinear: halofit, alignments: tatt}

parameters:
  Omega_m: {min: 0.1, max: 0.9}
  A_s_1e9: {min: 0.5, max: 5.0}
  Omega_b: {min: 0.03, max: 0.07}
  h: {min: 0.55, max: 0.91}
  n_s: {min: 0.87, max: 1.07}
  m_nu: {min: 0.06, max: 0.6}
  A_IA: {min: -5, max: 5}
  eta_IA: {min: -5, max: 5}
  A2_IA: {min: -5, max: 5}
  eta2_IA: {min: -5, max: 5}
  b_TA: {min: 0, max: 2}
  dz_source_1: {mean: 0, std: 0.018}
  dz_source_2: {mean: 0, std: 0.015}
  dz_source_3: {mean: 0, std: 0.011}
  dz_source_4: {mean: 0, std: 0.017}
  m_1: {mean: -0.0063, std: 0.0091}
  m_2: {mean: -0.0198, std: 0.0078}
  m_3: {mean: -0.0241, std: 0.0076}
  m_4: {mean: -0.0369, std: 0.0076}

# Each alignment amplitude makes a funnel with its slope in redshift, which needs short steps.
sampler: {chains: 4, warmup: 800, draws: 800, target_acceptance: 0.995}
plot: [Omega_m, sigma8, S8, A_IA, A2_IA]
