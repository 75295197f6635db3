# DES Y1 3x2pt from its SACC file, with the priors of the DES Collaboration (2018).
# docs/surveys.md lists how this model differs from theirs.
likelihoods:
  - {type: two_point, survey: des_y1, nonlinear: halofit, limber: true}  # Theirs was Limber too.

parameters:
  Omega_m: {min: 0.1, max: 0.9}
  A_s_1e9: {min: 0.5, max: 5.0}
  Omega_b: {min: 0.03, max: 0.07}
  h: {min: 0.55, max: 0.9}
  n_s: {min: 0.87, max: 1.07}
  m_nu: {min: 0.056, max: 0.6}
  A_IA: {min: -5, max: 5}
  eta_IA: {min: -5, max: 5}
  b_1: &bias {min: 0.8, max: 3}
  b_2: *bias
  b_3: *bias
  b_4: *bias
  b_5: *bias
  dz_source_1: {mean: -0.001, std: 0.016}
  dz_source_2: {mean: -0.019, std: 0.013}
  dz_source_3: {mean: 0.009, std: 0.011}
  dz_source_4: {mean: -0.018, std: 0.022}
  dz_lens_1: {mean: 0.008, std: 0.007}
  dz_lens_2: {mean: -0.005, std: 0.007}
  dz_lens_3: {mean: 0.006, std: 0.006}
  dz_lens_4: {mean: 0, std: 0.01}
  dz_lens_5: {mean: 0, std: 0.01}
  m_1: &calibration {mean: 0.012, std: 0.023}
  m_2: *calibration
  m_3: *calibration
  m_4: *calibration

sampler: {chains: 4, warmup: 300, draws: 700}
plot: [Omega_m, sigma8, S8, A_IA]
