# The growth-geometry split of LCDM from DES Y3 cosmic shear and the real "All" data: Planck's first
# peak and low-ell EE, Pantheon, BAO and BBN.
likelihoods:
  - {type: two_point, survey: des_y3, nonlinear: halofit}
  - {type: external, data: [All]}

parameters:
  Omega_m: {min: 0.24, max: 0.4}
  Omega_m_growth: {min: 0.15, max: 0.5}
  ln10As: {min: 2.84, max: 3.21}
  Omega_b: {min: 0.04, max: 0.06}
  h: {min: 0.61, max: 0.73}
  n_s: {min: 0.92, max: 1.0}
  tau: {min: 0.01, max: 0.2}
  A_IA: {min: -5, max: 5}
  eta_IA: {min: -5, max: 5}
  # Cut at 3.3 sigma, which keeps an emulator of this analysis small.
  dz_source_1: {mean: 0, std: 0.018, min: -0.06, max: 0.06}
  dz_source_2: {mean: 0, std: 0.015, min: -0.05, max: 0.05}
  dz_source_3: {mean: 0, std: 0.011, min: -0.036, max: 0.036}
  dz_source_4: {mean: 0, std: 0.017, min: -0.056, max: 0.056}
  m_1: {mean: -0.0063, std: 0.0091}
  m_2: {mean: -0.0198, std: 0.0078}
  m_3: {mean: -0.0241, std: 0.0076}
  m_4: {mean: -0.0369, std: 0.0076}

derived: {growth_over_geometry: {Omega_m_growth: 1, Omega_m: -1}}
sampler: {chains: 4, warmup: 300, draws: 600}
plot: [Omega_m, Omega_m_growth, S8, A_IA]
