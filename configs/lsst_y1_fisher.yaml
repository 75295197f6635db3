# A Fisher forecast of the growth-geometry split from LSST-Y1 3x2pt, with the exact model.
method: fisher
likelihoods:
  - {type: two_point, survey: lsst_y1, limber: true}

parameters:
  Omega_m: {min: 0.24, max: 0.4}
  Omega_m_growth: {min: 0.24, max: 0.4}
  ln10As: {min: 2.84, max: 3.21}
  Omega_b: {min: 0.04, max: 0.06}
  h: {min: 0.61, max: 0.73}
  n_s: {min: 0.92, max: 1.0}
  A_IA: {min: -5, max: 5}
  eta_IA: {min: -5, max: 5}
  b_1: &bias {min: 0.8, max: 3}
  b_2: *bias
  b_3: *bias
  b_4: *bias
  b_5: *bias
  dz_source_1: &shift {mean: 0, std: 0.002, min: -0.0066, max: 0.0066}
  dz_source_2: *shift
  dz_source_3: *shift
  dz_source_4: *shift
  dz_source_5: *shift
  dz_lens_1: *shift
  dz_lens_2: *shift
  dz_lens_3: *shift
  dz_lens_4: *shift
  dz_lens_5: *shift
  m_1: &calibration {mean: 0, std: 0.005}
  m_2: *calibration
  m_3: *calibration
  m_4: *calibration
  m_5: *calibration

# Nuisance parameters that are left out take the survey's fiducial values.
fiducial:
  {Omega_m: 0.3166, Omega_m_growth: 0.3166, ln10As: 3.045, Omega_b: 0.0493, h: 0.6732, n_s: 0.9649}

plot: [Omega_m, Omega_m_growth, S8, A_IA]
