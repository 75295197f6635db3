"""A mass function of M200m at another overdensity, through the direct fits of Tinker et al. (2008).

Halos keep their rank in mass between definitions, so Tinker's fits at the two overdensities define
M200m(M). Number conservation then gives

    dn/dlnM = Tinker_Delta(M) original(M200m) / Tinker_200m(M200m).

M200m enters only the ratio, which varies slowly. It is therefore matched in dn/dlnM, which needs no
integral, rather than in n(> M).
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, as_float, matmul
from jaxemu._core.ranges import Limit
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.mass_functions.base import MassFunction, log_jacobian
from jaxemu.halos.mass_functions.error_field import NU_RANGE, ErrorField
from jaxemu.halos.mass_functions.tinker import Tinker08
from jaxemu.halos.overdensity import MassDefinition
from jaxemu.halos.peaks import MASS_GRID, Peaks, sigma_table

MAX_MASS = 1e16
"""In Msun/h. It keeps the M200m of the same halo within the table of sigma(M)."""

_GRID = SplineGrid(MASS_GRID.start, float(MASS_GRID.nodes[47]), 48)  # In ln(M), to 1.6e16 Msun/h.
_DERIVATIVE = np.gradient(np.eye(_GRID.size), _GRID.step, axis=1, edge_order=2)


@dataclass(frozen=True)
class AbundanceMatchedMassFunction(MassFunction):
    """The halos of `original`, a mass function of M200m, counted by another mass definition."""

    original: MassFunction
    mass_definition: str
    max_mass = MAX_MASS

    @property
    def name(self) -> str:
        """That of the original."""
        return self.original.name

    @property
    def error_field(self) -> ErrorField | None:
        """That of the original, whose rms `_compute_error_scale` widens."""
        return self.original.error_field

    def limits(self, c: Cosmology, M: Values | float, z: Values | float) -> list[Limit]:
        """What a prediction requires."""
        context = f"of {self.name!r} for mass_definition = {self.mass_definition!r}, in Msun/h."
        return [
            *self.original.limits(c, M, z),
            Limit("M", M, 0, MAX_MASS, context),
            *MassDefinition.from_name(self.mass_definition).get_limits(c, z),
        ]

    def calibration_limits(self, c: Cosmology) -> list[Limit]:
        """Those of the original."""
        return self.original.calibration_limits(c)

    def log_multiplicity(self, c: Cosmology, table: Peaks, z: Values) -> Array:
        """ln f(sigma), for a `table` of masses with this definition."""
        log_abundance = self._compute_log_abundance(c, table.log_M, z[:, 0])[0]
        return log_abundance - log_jacobian(c, table.log_M, table)

    def _compute_log_abundance(self, c: Cosmology, log_M: Values, z: Values) -> tuple[Array, Peaks]:
        """ln(dn/dlnM) of shape (z, M) and the peaks behind it, for 1-D arguments, unchecked."""
        z = as_float(z)
        log_sigma_nodes, sigma8 = sigma_table(c, z)
        log_M200m, log_sigma200m, slope200m = self._match_masses(c, log_sigma_nodes, sigma8, z)

        def compute_log_ratio(log_M: Array, log_sigma: Array, slope: Array, z: Array) -> Array:
            arguments = c, Peaks(log_sigma[None], slope[None], sigma8, log_M), z[None, None]
            log_f = self.original.log_multiplicity(*arguments)
            return (log_f - Tinker08().log_multiplicity(*arguments))[0]

        log_ratio = jax.vmap(compute_log_ratio)(log_M200m, log_sigma200m, slope200m, z)
        table = Peaks.from_sigma_table(log_sigma_nodes, sigma8, log_M)
        log_f = Tinker08(self.mass_definition).log_multiplicity(c, table, z[:, None])
        return log_f + _GRID.interpolate(log_ratio, log_M) + log_jacobian(c, log_M, table), table

    def _compute_error_scale(self, c: Cosmology, log_M: Values, z: Values) -> tuple[Array, Array]:
        """Peak heights and rms error of the original at M200m, plus the error of Tinker's fits."""
        z = as_float(z)
        log_M200m = _GRID.interpolate(self._match_masses(c, *sigma_table(c, z), z)[0], log_M)
        nu, rms = jax.vmap(self.original._compute_error_scale, (None, 0, 0))(
            c, log_M200m, z[:, None]
        )
        nu, rms, z = nu[:, 0], rms[:, 0], z[:, None]
        overdensity = MassDefinition.from_name(self.mass_definition).compute_mean_overdensity(c, z)
        return nu, jnp.hypot(rms, _compute_matching_error(overdensity, nu, z))

    def _match_masses(
        self, c: Cosmology, log_sigma_nodes: Array, sigma8: Array, z: Array
    ) -> tuple[Array, Array, Array]:
        """ln(M200m), and its ln(sigma) and slope, at the nodes of `_GRID`: shape (z, nodes)."""
        log_sigma = log_sigma_nodes[:, : _GRID.size]
        table = Peaks(log_sigma, -matmul(log_sigma, _DERIVATIVE), sigma8, _GRID.nodes)
        # ln(constant - ln(dn/dlnM)) increases nearly linearly with ln(M), for both definitions.
        offset = _GRID.nodes - jnp.log(table.slope)
        target, reference = (
            jnp.log(offset - Tinker08(definition).log_multiplicity(c, table, z[:, None]))
            for definition in (self.mass_definition, "200m")
        )
        # The two curves' slopes here are the reference's at M and at M200m, so their mean gives
        # the horizontal distance between the curves to second order, without iteration.
        shift = 2 * (target - reference) / matmul(target + reference, _DERIVATIVE)
        log_M200m = jnp.clip(_GRID.nodes + shift, MASS_GRID.start, MASS_GRID.stop)
        splines = matmul(log_sigma_nodes, MASS_GRID.prefilter.T)
        log_sigma200m, derivative = jax.jvp(
            partial(jax.vmap(MASS_GRID.gather), splines), (log_M200m,), (jnp.ones_like(shift),)
        )
        return log_M200m, log_sigma200m, -derivative


def _compute_matching_error(overdensity: Values, nu: Array, z: Array) -> Array:
    """The fractional rms error of Tinker_Delta / Tinker_200m, which is 0 at an overdensity of 200.

    It is sized to the differences from e-MANTIS, whose simulations end at z = 1.5.
    """
    redshift_factor = jnp.sqrt(1 + jnp.maximum(z - 1.5, 0) ** 2)
    peak_factor = 1 + jnp.minimum(nu, NU_RANGE[1]) ** 2 / 10
    return 0.05 * jnp.log(overdensity / 200) * peak_factor * redshift_factor
