"""What every mass function offers, given its multiplicity function."""

from abc import ABC, abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import Values, as_float, gauss_legendre, matmul, namespace
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu._core.static import Static
from jaxemu.cosmology.constants import RHO_CRITICAL
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.mass_functions.error_field import ErrorField
from jaxemu.halos.peaks import MASS_RANGE, Peaks, peak_limits, peaks

_BIN_NODES = 32


def _get_limits(
    hmf: MassFunction, c: Cosmology, M: Values | float, z: Values | float
) -> list[Limit]:
    return hmf.limits(c, M, z)


def _get_bin_limits(
    hmf: MassFunction,
    c: Cosmology,
    M_low: Values | float,
    M_high: Values | float,
    z: Values | float,
) -> list[Limit]:
    widths = Limit(
        "M_high - M_low",
        namespace(M_low, M_high).subtract(M_high, M_low),
        0,
        np.inf,
        "of a mass bin.",
    )
    return [*hmf.limits(c, M_low, z), *hmf.limits(c, M_high, z), widths]


class MassFunction(Static, ABC):
    """dn/dlnM = f(sigma) (rho / M) dln(1/sigma)/dlnM, with rho and sigma of CDM + baryons.

    Masses are in Msun/h and number densities in (h/Mpc)^3, comoving. `mass_function` returns the
    built-in ones. A subclass sets `name` and implements `log_multiplicity`.
    """

    name: ClassVar[str]
    mass_definition: str = "200m"
    """The spherical overdensity: a multiple of the mean ("m") or the critical ("c") density."""
    max_mass: ClassVar[float] = MASS_RANGE[1]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in vars(cls).keys() & {"log_abundance", "error_scale"}:
            raise TypeError(
                f"{cls.__name__}.{name} would never be called. Name it _compute_{name}."
            )

    @abstractmethod
    def log_multiplicity(self, c: Cosmology, table: Peaks, z: Values) -> Array:
        """ln f(sigma) for a `table` of shape (z, M) and `z` of shape (z, 1)."""

    @property
    def error_field(self) -> ErrorField | None:
        """The model's own uncertainty, if it states one."""
        return None

    def limits(self, c: Cosmology, M: Values | float, z: Values | float) -> list[Limit]:
        """What a prediction requires."""
        return peak_limits(c, M, z)

    def calibration_limits(self, c: Cosmology) -> list[Limit]:
        """The cosmologies that the model's simulations cover, where it can tell."""
        return []

    def _compute_log_abundance(self, c: Cosmology, log_M: Values, z: Values) -> tuple[Array, Peaks]:
        """ln(dn/dlnM) of shape (z, M) and the peaks behind it, for 1-D arguments, unchecked."""
        table = peaks(c, log_M, z)
        log_f = self.log_multiplicity(c, table, z[:, None])
        return log_f + log_jacobian(c, log_M, table), table

    def _compute_error_scale(self, c: Cosmology, log_M: Values, z: Values) -> tuple[Array, Array]:
        """Peak heights and the error's rms, of shape (z, M), for 1-D arguments, unchecked."""
        nu = peaks(c, log_M, z).height
        return nu, self._require_error_field().rms(nu, z[:, None])

    @jit_with_range_checks(_get_limits)
    def log_dndlnM(self, c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
        """Compute the natural log of `dndlnM`, which stays finite where that underflows.

        Args:
            c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
            M: Masses in Msun/h.
            z: Redshifts.

        Returns:
            ln(dn/dlnM / (h/Mpc)^3), with shape `z.shape + M.shape`.

        Raises:
            OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        """
        return self._log_dndlnM(c, as_float(M), as_float(z))

    @jit_with_range_checks(_get_limits)
    def dndlnM(self, c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
        """Compute the comoving number density of halos per unit ln(M).

        Args:
            c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
            M: Masses in Msun/h.
            z: Redshifts.

        Returns:
            dn/dlnM in (h/Mpc)^3, with shape `z.shape + M.shape`.

        Raises:
            OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        """
        return jnp.exp(self._log_dndlnM(c, as_float(M), as_float(z)))

    @jit_with_range_checks(lambda hmf, c, nu, z: hmf.limits(c, 1e14, z))
    def multiplicity(self, c: Cosmology, nu: ArrayLike, z: ArrayLike) -> Array:
        """Compute the multiplicity function f(sigma).

        Args:
            c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
            nu: Peak heights.
            z: Redshifts.

        Returns:
            The dimensionless f, with shape `z.shape + nu.shape`. It is NaN for a peak height that
            no mass in range has.

        Raises:
            OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        """
        nu, z = as_float(nu), as_float(z)
        table = peaks(c, np.log(np.geomspace(MASS_RANGE[0], self.max_mass, 1024)), z.ravel())
        log_f = self.log_multiplicity(c, table, z.reshape(-1, 1))
        interpolate = jax.vmap(lambda x, y: jnp.interp(nu**2, x**2, y, jnp.nan, jnp.nan))
        return jnp.exp(interpolate(table.height, log_f)).reshape(z.shape + nu.shape)

    @jit_with_range_checks(_get_bin_limits)
    def number_density(
        self, c: Cosmology, M_low: ArrayLike, M_high: ArrayLike, z: ArrayLike
    ) -> Array:
        """Compute the comoving number density of halos between two masses.

        Args:
            c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
            M_low: Lower bounds in Msun/h.
            M_high: Upper bounds in Msun/h, which broadcast with `M_low`.
            z: Redshifts.

        Returns:
            Densities in (h/Mpc)^3, with shape `z.shape + M_low.shape`.

        Raises:
            OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        """
        low, high = jnp.broadcast_arrays(as_float(M_low), as_float(M_high))
        nodes, weights = gauss_legendre(_BIN_NODES)
        width = jnp.log1p(high / low - 1)
        M = low[..., None] * jnp.exp(width[..., None] * nodes)
        return width * matmul(jnp.exp(self._log_dndlnM(c, M, as_float(z))), weights)

    @jit_with_range_checks(_get_limits)
    def fractional_error(self, c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
        """Compute the rms error of `dndlnM` over its value.

        Args:
            c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
            M: Masses in Msun/h.
            z: Redshifts.

        Returns:
            The dimensionless error, with shape `z.shape + M.shape`.

        Raises:
            OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
            ValueError: The mass function states no uncertainty.
        """
        M, z = as_float(M), as_float(z)
        return self._compute_error_scale(c, jnp.log(M).ravel(), z.ravel())[1].reshape(
            z.shape + M.shape
        )

    @jit_with_range_checks(_get_limits)
    def error_modes(self, c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
        """Compute the modes U of the fractional error.

        With unit-normal latents x, the true abundance is `dndlnM * (1 + U @ x)`.

        Args:
            c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
            M: Masses in Msun/h.
            z: Redshifts.

        Returns:
            The dimensionless U, with shape `z.shape + M.shape + (rank,)`.

        Raises:
            OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
            ValueError: The mass function states no uncertainty.
        """
        M, z = as_float(M), as_float(z)
        nu, rms = self._compute_error_scale(c, jnp.log(M).ravel(), z.ravel())
        return self._require_error_field().modes(nu, rms, z.ravel()).reshape(*z.shape, *M.shape, -1)

    def draw_dndlnM(self, key: Array, c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
        """Compute `dndlnM` times one realisation of its error.

        Args:
            key: A JAX random key, which fixes the error field for all other arguments.
            c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
            M: Masses in Msun/h.
            z: Redshifts.

        Returns:
            dn/dlnM in (h/Mpc)^3, with shape `z.shape + M.shape`.

        Raises:
            OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
            ValueError: The mass function states no uncertainty.
        """
        latents = jax.random.normal(key, (self._require_error_field().rank,))
        error = matmul(self.error_modes(c, M, z), latents)
        return self.dndlnM(c, M, z) * jnp.maximum(1 + error, 0)  # Rare halos' error exceeds 1.

    def _log_dndlnM(self, c: Cosmology, M: Array, z: Array) -> Array:
        return self._compute_log_abundance(c, jnp.log(M).ravel(), z.ravel())[0].reshape(
            z.shape + M.shape
        )

    def _require_error_field(self) -> ErrorField:
        if self.error_field is None:
            raise ValueError(f"The mass function {self.name!r} states no uncertainty.")
        return self.error_field


def log_jacobian(c: Cosmology, log_M: Values, table: Peaks) -> Array:
    """ln of dn/dlnM over f(sigma)."""
    return jnp.log(RHO_CRITICAL * c.Omega_cb) - log_M + jnp.log(table.slope)
