# The emulator of CLASS's lensed spectra. Each design keeps the points whose acoustic angle is
# within `angle_width` of Planck's, as a fraction.
model: cmb

training:
  planck: &planck
    size: 260
    seed: 1
    angle_width: 0.004
    favour_edges: true
    ranges:
      omega_b: [0.0215, 0.0233]
      omega_cdm: [0.112, 0.128]
      h: [0.58, 0.8]
      n_s: [0.94, 0.99]
      ln10As: [2.96, 3.13]
      tau: [0.02, 0.095]
      w0: [-1.4, -0.4]
      wa: [-2.0, 0.8]
      m_nu: [0.0, 0.25]
      N_eff: [2.9, 3.2]
  first_peak: &first_peak  # What 35 <= ell <= 396 allows.
    size: 400
    seed: 2
    angle_width: 0.03
    favour_edges: true
    ranges:
      omega_b: [0.017, 0.029]
      omega_cdm: [0.095, 0.15]
      h: [0.55, 0.85]
      n_s: [0.88, 1.06]
      ln10As: [2.84, 3.25]
      tau: [0.01, 0.11]
      w0: [-1.5, -0.4]
      wa: [-2.0, 1.0]
      m_nu: [0.0, 0.4]
      N_eff: [2.7, 3.4]
  whole_range: &whole_range
    size: 560
    seed: 3
    angle_width: 0.15
    favour_edges: true
    logarithmic: [omega_b, omega_cdm]
    ranges:
      omega_b: [0.014, 0.033]
      omega_cdm: [0.06, 0.2]
      h: [0.55, 0.91]
      n_s: [0.85, 1.1]
      ln10As: [2.6, 3.5]
      tau: [0.01, 0.2]
      w0: [-2.0, -0.33]
      wa: [-2.0, 1.0]
      m_nu: [0.0, 0.6]
      N_eff: [2.5, 3.6]

test:
  planck: {<<: *planck, size: 40, seed: 11, method: uniform, favour_edges: false}
  first_peak: {<<: *first_peak, size: 40, seed: 12, method: uniform, favour_edges: false}
  whole_range: {<<: *whole_range, size: 40, seed: 13, method: uniform, favour_edges: false}

weights: {planck: 8, first_peak: 4}
components: [30, 48]
max_degree: 5
max_terms: [300, 450]
