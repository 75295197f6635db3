# LSST-Y1 3x2pt over Table 1 of Zhong et al. (2024). Run jaxemu generate, train and validate.
simulator: {type: two_point, survey: lsst_y1, nonlinear: ee2, limber: true}

design:
  size: 65536
  seed: 1
  favour_edges: [A_IA, eta_IA]  # The signal, and with it the error, is largest in their corners.
  ranges:
    Omega_m: [0.24, 0.4]
    ln10As: [2.84, 3.21]
    Omega_m_growth: [0.24, 0.4]
    w0: [-1.3, -0.7]
    w_growth: [-1.3, -0.7]
    h: [0.61, 0.73]
    n_s: [0.92, 1.0]
    Omega_b: [0.04, 0.06]
    A_IA: [-5, 5]
    eta_IA: [-5, 5]
    N_eff: [3.04, 3.05]  # Both usual values, 3.044 and 3.046.
    dz_source_1: &shift [-0.0066, 0.0066]
    dz_source_2: *shift
    dz_source_3: *shift
    dz_source_4: *shift
    dz_source_5: *shift
    dz_lens_1: *shift
    dz_lens_2: *shift
    dz_lens_3: *shift
    dz_lens_4: *shift
    dz_lens_5: *shift

# Shear is fitted apart from the rest, which halves the cost of a prediction.
fit: {cut_weight: 0.05, lost_chi2: 0.008, split_at: [780]}

architecture:
  type: polynomial
  max_terms: 800
  groups:
    - {inputs: [Omega_m, ln10As, Omega_m_growth, w0, w_growth, h, n_s, Omega_b], degree: 5, rank: 48}
    - {inputs: [A_IA, eta_IA], degree: 18, rank: 24}
    - inputs: [dz_source_1, dz_source_2, dz_source_3, dz_source_4, dz_source_5,
               dz_lens_1, dz_lens_2, dz_lens_3, dz_lens_4, dz_lens_5, N_eff]
      degree: 3
      rank: 40

validation: {size: 5000, derivative_points: 100}
