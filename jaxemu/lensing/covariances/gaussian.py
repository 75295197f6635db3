"""The Gaussian covariance of two-point statistics, for a fraction of the curved sky."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxemu.lensing.covariances.inputs import CovarianceInputs
from jaxemu.lensing.covariances.tiles import Tiling


@jax.jit
def compute_gaussian_term(
    inputs: CovarianceInputs,
    pairs: Int[Array, "block 2"],
    tiling: Tiling,
    overlaps: Float[Array, "row row node+1"],
) -> Float[Array, "entry entry"]:
    """Sum C_ac C_bd + C_ad C_bc over l, for blocks of the tracers (a, b) and (c, d)."""
    signal, noise = inputs.spectra, jnp.diag(inputs.noise)[..., None]

    def multiply(first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
        with_signal = (signal[first] + noise[first]) * signal[second] + signal[first] * noise[
            second
        ]
        return jnp.concatenate([with_signal, noise[first] * noise[second]], axis=-1)

    def compute_coefficients(left: Array, right: Array) -> Array:
        (a, b), (c, d) = pairs[left].T[..., None], pairs[right].T
        return multiply((a, c), (b, d)) + multiply((a, d), (b, c))

    matrix = tiling.assemble_matrix(compute_coefficients, overlaps)
    return matrix * (inputs.nan_mask / inputs.solid_angle)
