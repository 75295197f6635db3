"""Physical constants and the conventions that fix a cosmology's radiation content."""

import math

HUBBLE_DISTANCE = 2997.92458
"""c / H0 in Mpc/h."""

RHO_CRITICAL = 2.77536627e11
"""Critical density today in (Msun/h) / (Mpc/h)^3."""

T_CMB = 2.7255
"""Kelvin."""

OMEGA_PHOTON_H2 = 2.47297529e-5
"""Photon density today, times h^2, at `T_CMB`."""

OMEGA_PER_NEUTRINO_H2 = 7 / 8 * (4 / 11) ** (4 / 3) * OMEGA_PHOTON_H2
"""Density today, times h^2, of one unit of N_eff."""

MASSIVE_NEUTRINO_TEMPERATURE = 0.71611
"""In units of `T_CMB`. CLASS's value, which gives `NEUTRINO_EV_PER_OMEGA_H2`."""

MASSIVE_NEUTRINO_N_EFF = MASSIVE_NEUTRINO_TEMPERATURE**4 / (4 / 11) ** (4 / 3)
"""What the massive species adds to N_eff while it is relativistic."""

NEUTRINO_EV_PER_OMEGA_H2 = 93.14
"""m_nu / (Omega_nu h^2)."""

K_PIVOT = 0.05
"""Pivot of the primordial spectrum in 1/Mpc, without h."""

STERADIAN_PER_DEG2 = math.radians(1) ** 2
