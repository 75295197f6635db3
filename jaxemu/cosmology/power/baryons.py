"""The base class of parametrised, multiplicative changes of the nonlinear power spectrum."""

from abc import abstractmethod

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import Values, as_float
from jaxemu._core.ranges import Limit
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.components import compute_log_table
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.model import Params
from jaxemu.parameters import Component


class Baryons(Component):
    """A factor on the nonlinear P(k, z), such as the suppression by baryonic feedback.

    A subclass implements `compute_ratio`, and declares its parameters in `get_parameters`.
    """

    @abstractmethod
    def compute_ratio(
        self, c: Cosmology, k: Float[Array, " k"], z: Float[Array, " z"], params: Params
    ) -> Float[Array, "z k"]:
        """Compute P with baryons over P without.

        Args:
            c: The cosmology.
            k: Wavenumbers in h/Mpc. Projections request values far beyond 10 h/Mpc.
            z: Redshifts.
            params: The values of the parameters in `get_parameters`.

        Returns:
            The positive ratio, which must be smooth in ln k. An axis of length 1 is broadcast.
        """

    def get_limits(self, c: Cosmology, z: Values, params: Params) -> list[Limit]:
        """Return the requirements on `c`, `z` and `params`, beyond the declared bounds."""
        return []

    def compute_log_ratio(
        self, c: Cosmology, log_k: SplineGrid, z: Values, params: Params
    ) -> Float[Array, "z k"]:
        """Compute ln(`compute_ratio`) on the nodes of `log_k`, for callers that check limits."""
        k = jnp.exp(as_float(log_k.nodes))
        ratio = self.compute_ratio(c, k, as_float(z), params)
        return compute_log_table(f"{type(self).__name__}.compute_ratio", ratio, k, z)
