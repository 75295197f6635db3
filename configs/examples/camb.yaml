# An emulator of an outside code. docs/emulating.md walks through it.
simulator: {type: function, function: "camb_spectra:temperature_spectrum"}

design:
  size: 256
  ranges:
    omega_b: [0.021, 0.024]
    omega_cdm: [0.11, 0.13]
    h: [0.64, 0.72]
    n_s: [0.92, 1.0]
    ln10As: [2.95, 3.15]

validation: {size: 20, derivative_points: 1}
