# The emulator of CLASS's linear spectrum. A_s and n_s are analytic, so no design varies them.
model: linear_power

# Many cheap runs to 5 h/Mpc teach the baryon wiggles, the neutrinos and dark energy.
large_scales:
  wide: &wide
    size: 1600
    seed: 1
    favour_edges: true
    logarithmic: [Omega_m, Omega_b, h]
    ranges: &whole_range
      Omega_m: [0.1, 0.9]
      Omega_b: [0.025, 0.07]
      h: [0.55, 0.91]
      w0: [-2.0, -0.33]
      wa: [-2.0, 1.0]
      m_nu: [0.0, 0.6]
      N_eff: [2.0, 4.5]
  central: &central
    size: 300
    seed: 2
    favour_edges: true
    ranges:
      Omega_m: [0.23, 0.41]
      Omega_b: [0.036, 0.063]
      h: [0.6, 0.76]
      w0: [-1.45, -0.53]
      wa: [-0.7, 0.5]
      m_nu: [0.0, 0.15]
      N_eff: [2.55, 4.35]
  massless: &massless
    size: 100
    seed: 3
    favour_edges: true
    fixed: {wa: 0.0, m_nu: 0.0}
    ranges: &aemulus_range
      Omega_m: [0.24, 0.37]
      Omega_b: [0.036, 0.063]
      h: [0.61, 0.75]
      w0: [-1.42, -0.56]
      N_eff: [2.6, 4.3]

# A few dear runs to 100 h/Mpc teach the smooth tail.
small_scales:
  wide: {<<: *wide, size: 140}
  central: {<<: *central, size: 40}
  massless: {<<: *massless, size: 20}

test:
  aemulus:
    size: 30
    seed: 11
    method: uniform
    fixed: {wa: 0.0, m_nu: 0.0}
    ranges: *aemulus_range
  zhong:
    size: 30
    seed: 12
    method: uniform
    fixed: {wa: 0.0, m_nu: 0.06, N_eff: 3.046}
    ranges:
      Omega_m: [0.24, 0.4]
      Omega_b: [0.04, 0.06]
      h: [0.61, 0.73]
      w0: [-1.3, -0.7]
  whole_range:
    size: 40
    seed: 13
    method: uniform
    ranges: *whole_range

# The hardest scales are the cheap ones, so they get a larger test.
test_large_scales:
  whole_range_to_k5: {size: 300, seed: 14, method: uniform, ranges: *whole_range}

weights: {central: 3, massless: 6}
components: 64
max_degree: 8
max_terms: 640
