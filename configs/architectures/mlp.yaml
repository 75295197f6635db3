# A small MLP on the paper's 13-parameter shear problem.
# The configs in this folder share their runs if they are given the same --output.
simulator: {type: two_point, survey: lsst_y1, probes: [xi_plus, xi_minus], nonlinear: ee2, limber: true}

design:
  size: 524288
  favour_edges: [A_IA, eta_IA]
  seed: 2
  ranges:
    Omega_m: [0.24, 0.4]
    ln10As: [2.84, 3.21]
    Omega_m_growth: [0.24, 0.4]
    h: [0.61, 0.73]
    n_s: [0.92, 1.0]
    Omega_b: [0.04, 0.06]
    A_IA: [-5, 5]
    eta_IA: [-5, 5]
    dz_source_1: &shift [-0.0066, 0.0066]
    dz_source_2: *shift
    dz_source_3: *shift
    dz_source_4: *shift
    dz_source_5: *shift

validation: {size: 5000, derivative_points: 100}
fit: {cut_weight: 0.1, lost_chi2: 0.01}

architecture:
  type: mlp
  width: 224
  training: {epochs: 40}
