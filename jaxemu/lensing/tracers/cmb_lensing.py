"""Lensing of the CMB."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxemu.cosmology import background
from jaxemu.lensing.tracers.base import KernelTerm, RadialTables, Tracer
from jaxemu.model import Params


class CMBLensing(Tracer):
    """The convergence of the CMB.

    Args:
        max_redshift: That of last scattering, from 10 to 1500.
    """

    max_redshift: float = eqx.field(default=1090.0, static=True)
    is_distant: ClassVar[bool] = True

    def __check_init__(self) -> None:
        if not 10 <= self.max_redshift <= background.MAX_Z:
            raise ValueError(
                f"max_redshift = {self.max_redshift} must be from 10 to {background.MAX_Z:g}."
            )

    def compute_kernel_terms(self, tables: RadialTables, params: Params) -> tuple[KernelTerm, ...]:
        """Compute the lensing kernel of a source plane at `max_redshift`."""
        source_chi = background.compute_unchecked_comoving_distance(
            tables.cosmology, np.array([self.max_redshift])
        )
        efficiency = jnp.maximum(1 - tables.chi / source_chi, 0)
        return (KernelTerm(tables.compute_lensing_kernel(efficiency), bessel_order=-1),)

    def compute_angular_factor(self, ell: np.ndarray) -> np.ndarray:
        """Compute l (l + 1) / (l + 1/2)^2, from the Laplacian on the sphere."""
        return ell * (ell + 1) / (ell + 0.5) ** 2
